# A whole federation on one machine, to rehearse with. docs/coordinator.md has the steps.
name: corneafed

x-hardened: &hardened
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-site: &site
  <<: *hardened
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: client}
  networks: [sites]

services:
  server:
    <<: *hardened
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: server}
    networks: [sites, internet]
    volumes:
      - server:/data
      - mail:/mail
      - ${HOSPITALS:?the hospitals folder that corneafed demo wrote}/job.yaml:/job.yaml:ro
  a:
    <<: *site
    volumes: ["site-a:/data", "mail:/mail", "${HOSPITALS}/hospital-a:/site:ro"]
  b:
    <<: *site
    volumes: ["site-b:/data", "mail:/mail", "${HOSPITALS}/hospital-b:/site:ro"]
  c:
    <<: *site
    volumes: ["site-c:/data", "mail:/mail", "${HOSPITALS}/hospital-c:/site:ro"]

networks:
  sites: {internal: true} # no internet: the sites get their weights from the server
  internet:

volumes:
  server:
  site-a:
  site-b:
  site-c:
  mail: # stands in for the e-mail that carries the invitations
