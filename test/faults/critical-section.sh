#!/bin/sh
# critical-section.sh HISTORY ID MANNER TICKS
# Appends a line to HISTORY at every tick. Appends are atomic, so the file's order is the true
# order of events, with no clock involved. A process that outlives its lock goes on ticking.
# The work ends early once the file HISTORY.ID.finish exists.
history=$1 id=$2 manner=$3 ticks=$4

record() { echo "$id $KUBECTL_LEASE_SLOT $KUBECTL_LEASE_TOKEN" >>"$history"; }
work() {
  while [ $((ticks -= 1)) -ge 0 ] && [ ! -e "$history.$id.finish" ]; do
    sleep 0.05
    record
  done
}

[ "$manner" = plain ] || trap '' TERM
record
if [ "$manner" = children ]; then
  work &
  (work &)
  # The parent obeys SIGTERM, and leaves behind a child and an orphan that don't.
  trap - TERM
  wait
else
  work
fi
