#!/usr/bin/env bash
# Compiles a peer into .cache/ of the checkout, and prints its class path. Any warning fails the build.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
peer=${1:-}
if [ ! -f "$here/$peer/pom.xml" ]; then
  echo "usage: $0 streams|flink" >&2
  exit 2
fi

jars=$("$here/../../testdata/kafka/fetch-jars.sh" "$here/$peer/pom.xml")
classes=$jars-classes
rm -rf "$classes"
# The two lints that are left out judge the libraries' jars.
javac --release 17 -proc:none -Xlint:all,-path,-classfile -Xdoclint:all,-missing -Werror \
  -cp "$jars/*" -d "$classes" "$here"/common/*.java "$here/$peer"/*.java >&2
echo "$classes:$here/$peer:$jars/*"
