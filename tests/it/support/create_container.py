"""Create the publicly readable container `nightly` at the Azurite endpoint that the argument names."""

import base64
import email.utils
import hmac
import os
import sys
import urllib.request

headers = {
    "x-ms-blob-public-access": "blob",
    "x-ms-date": email.utils.formatdate(usegmt=True),
    "x-ms-version": "2021-08-06",
}
lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
signed = "\n".join([*lines, "/ours/ours/nightly", "restype:container"])
signature = hmac.digest(base64.b64decode(os.environ["AZURE_STORAGE_KEY"]), signed.encode(), "sha256")
headers["Authorization"] = f"SharedKey ours:{base64.b64encode(signature).decode()}"
urllib.request.urlopen(urllib.request.Request(f"{sys.argv[1]}/nightly?restype=container", None, headers, method="PUT"))
