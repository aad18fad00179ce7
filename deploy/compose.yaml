name: farpool

services:
  farpool:
    image: farpool
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    ports:
      - "${FARPOOL_PUBLISH:-7477}:7477"
    environment:
      FARPOOLD_GRACE: 25s
    stop_grace_period: 30s # must exceed FARPOOLD_GRACE by more than 3 s
    restart: unless-stopped # Docker does not apply on-failure after a reboot
    volumes:
      - state:/var/lib/farpool
      - work:/var/lib/farpool-work
    read_only: true
    tmpfs:
      - /tmp:exec # Docker's default is noexec
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  state:
  work:
