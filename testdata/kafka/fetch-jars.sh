#!/usr/bin/env bash
# Prints a folder under .cache/ that holds the jars a pom.xml depends on. Maven fills it once.
set -euo pipefail

pom=${1:?usage: fetch-jars.sh POM}
cache=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.cache
jars=$cache/jars-$(cksum <"$pom" | cut -d ' ' -f 1)

if [ ! -d "$jars" ]; then
  echo "Fetching the jars of $pom with Maven" >&2
  mkdir -p "$cache"
  partial=$(mktemp -d "$cache/partial-XXXXXX")
  trap 'rm -rf "$partial"' EXIT
  mvn --batch-mode --quiet --file "$pom" -DoutputDirectory="$partial" -DincludeScope=runtime \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
  [ -d "$jars" ] || mv "$partial" "$jars"
fi
echo "$jars"
