# Lets the GPU worker read the performance counters, for ncu. docs/operations/docker.md says when it is needed.
# Docker gives an added capability to root alone. So the container starts as root, and setpriv hands the
# capability on to the usual user.
services:
  gpu-worker:
    user: root
    cap_add: [SYS_ADMIN]
    environment:
      HOME: /home/benchseal
    entrypoint:
      - setpriv
      - --reuid=benchseal
      - --regid=benchseal
      - --init-groups
      - --inh-caps=+sys_admin
      - --ambient-caps=+sys_admin
      - tini
      - --
