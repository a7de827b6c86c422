#!/bin/sh
# Lets an identity publish to the container, and lets anyone read ALL of it.
set -eu
account=${1:?give the storage account}
publisher=${2:?give the object id of the identity that publishes}
@PUBLIC_ACCESS@
scope=$(az storage account show --name "$account" --query id --output tsv)/blobServices/default/containers/'@BUCKET@'
az role assignment create --assignee "$publisher" --role "Storage Blob Data Contributor" --scope "$scope"
# Without this, Azure ignores an anonymous request for the rest of a file, so no download can be resumed.
az storage account blob-service-properties update --account-name "$account" --default-service-version 2023-11-03
