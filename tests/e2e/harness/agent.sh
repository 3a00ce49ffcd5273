# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=sh
# A guest's main loop. For each line read, it unpacks lab.tar on the guest's disk, runs the script
# inside, ends whatever that left running, packs the directory up again and prints the status.

set -e
group=/sys/fs/cgroup/lab
mkdir $group
while read -r timeout; do
	mkdir /tmp/lab
	tar -xf lab.tar -b 512 -C /tmp/lab
	status=0
	(
		echo 0 >$group/cgroup.procs
		exec timeout -s KILL "$timeout" unshare -m sh enter.sh /tmp/lab sh script
	) </dev/null >&2 || status=$?
	echo 1 >$group/cgroup.kill
	until grep -q 'populated 0' $group/cgroup.events; do
		sleep 0.1
	done
	rm -rf /tmp/lab/bin /tmp/lab/scratch
	tar -cf lab.tar -b 512 -C /tmp/lab .
	rm -rf /tmp/lab
	echo $status
done
