#!/bin/sh
# Enrols the three sites of compose.yaml and starts everything. One person plays every part here,
# so fingerprints go through a pipe. Between real hospitals they go by phone.
set -eu
cd "$(dirname "$0")"

once() { docker compose run --rm -T "$@"; }

once server server init server:8443
for site in a b c; do
    name="Hospital $(echo $site | tr a-c A-C)"
    invited=$(once server server invite "$name" --out "/mail/$site.invitation" | tail -n 1)
    joined=$(once $site client join "/mail/$site.invitation" --fingerprint "$invited" \
        --out "/mail/$site.request" | tail -n 1)
    once server server admit "/mail/$site.request" --fingerprint "$joined"
done
docker compose up --detach
