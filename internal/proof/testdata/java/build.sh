#!/usr/bin/env bash
# Compiles the sources beside it into .cache/ of the checkout, and prints the class path. Any warning fails.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
jars=$("$here/../../../../testdata/kafka/fetch-jars.sh" "$here/pom.xml")
classes=$jars-classes-$(cat "$here"/*.java | cksum | cut -d ' ' -f 1)
if [ ! -f "$classes/built" ]; then
  # The two lints that are left out judge the libraries' jars.
  javac --release 17 -proc:none -Xlint:all,-path,-classfile -Werror -cp "$jars/*" -d "$classes" "$here"/*.java >&2
  touch "$classes/built"
fi
echo "$classes:$here:$jars/*"
