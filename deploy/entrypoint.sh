#!/bin/sh
# The image's entry point. Tasks start in farpoold's working directory, so it leaves the image's
# WORKDIR, which links to the keys, unless --workdir or a derived image has chosen another.
set -e
if [ "$PWD" = /opt/farpool ]; then
    cd /var/lib/farpool-work
fi
unset PWD OLDPWD # The shell exports them, and they would be wrong for a task with --cwd.
exec farpoold "$@"
