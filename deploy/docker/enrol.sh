#!/bin/sh
# Enrols the three sites of compose.yaml and starts everything. One person plays every part here,
# so the codes go through a pipe. Between real hospitals they go by phone.
set -eu
cd "$(dirname "$0")"

once() { docker compose run --rm -T "$@"; }
server() { docker compose exec -T server corneafed server "$@"; }

once server server init server:8443
docker compose up --detach server
while server status | grep -q 'not running'; do sleep 1; done
for site in a b c; do
    name="Hospital $(echo $site | tr a-c A-C)"
    server invite "$name" --out "/mail/$site.json" >/dev/null
    joined=$(once $site client join "/mail/$site.json")
    server admit "$name" --code "$(echo "$joined" | tail -n 1)"
done
docker compose up --detach
