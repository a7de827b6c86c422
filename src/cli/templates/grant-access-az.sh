#!/bin/sh
# Lets an identity publish to the container, and lets anyone read ALL of it.
set -eu
account=${1:?give the storage account}
publisher=${2:?give the object id of the identity that publishes}
scope=$(az storage account show --name "$account" --query id --output tsv)/blobServices/default/containers/@BUCKET@
az role assignment create --assignee "$publisher" --role "Storage Blob Data Contributor" --scope "$scope"
az storage account update --name "$account" --allow-blob-public-access true
az storage container set-permission --account-name "$account" --name @BUCKET@ --public-access blob
