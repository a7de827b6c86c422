#!/bin/sh
# Lets a service account publish to the bucket, and lets anyone read and list ALL of it.
set -eu
publisher=${1:?give the email address of the service account that publishes}
gcloud storage buckets add-iam-policy-binding gs://@BUCKET@ --member "serviceAccount:$publisher" --role roles/storage.objectUser
# Without the right to list, a project that the channel lacks is answered with 403, at which uv gives up.
gcloud storage buckets add-iam-policy-binding gs://@BUCKET@ --member allUsers --role roles/storage.objectViewer
