#!/bin/bash
# A private two-node Slurm in a scratch folder, with a network that has only loopback, and its own shared memory.
# usage (root): SLURM_SCRATCH=DIR slurm_sandbox.sh COMMAND
#   start [accounting] | run CMD... | stop-controller | start-controller [-c] | stop
# needs: apt-get install --no-install-recommends slurmctld slurmd slurm-client munge iproute2 libpmix-dev
#   and for accounting, slurmdbd mariadb-server
set -euo pipefail
D=${SLURM_SCRATCH:?set SLURM_SCRATCH to a scratch folder}
export SLURM_CONF=$D/slurm.conf
export OMPI_MCA_btl_tcp_if_include=lo  # Open MPI would leave out the only network there is
ENTER=(--net --mount --ipc env --chdir="$PWD")
ns() { nsenter -t "$(cat "$D/ns.pid")" "${ENTER[@]}" "$@"; }
end() {
  p=$(cat "$D/$1.pid" 2>/dev/null) || return 0
  kill "$p" 2>/dev/null || true
  for _ in $(seq 100); do grep -qs '^State:.[^Z]' "/proc/$p/status" || break; sleep 0.1; done
  rm -f "$D/$1.pid"
}
start_accounting() {  # with limits enforced, and a controller that soon forgets a job
  local db=(--no-defaults --user=root --datadir="$D/db" --pid-file="$D/db.pid" --socket="$D/db.sock")
  mariadb-install-db "${db[@]}" >"$D/log/db.log" 2>&1
  ns setsid --fork mariadbd "${db[@]}" --bind-address=127.0.0.1 >>"$D/log/db.log" 2>&1 </dev/null
  soon mariadb --no-defaults --socket="$D/db.sock" -e "grant all on *.* to slurm@localhost identified by 'slurm'"
  printf '%s\n' AuthInfo="socket=$D/munge.sock" DbdHost=localhost PidFile="$D/slurmdbd.pid" \
    LogFile="$D/log/slurmdbd.log" StorageType=accounting_storage/mysql StorageHost=127.0.0.1 Storage{User,Pass}=slurm \
    > "$D/slurmdbd.conf"
  chmod 600 "$D/slurmdbd.conf"
  sed -i 's/^MinJobAge=.*/MinJobAge=2/' "$SLURM_CONF"
  printf 'AccountingStorage%s\n' Type=accounting_storage/slurmdbd Host=127.0.0.1 Pass="$D/munge.sock" \
    Enforce=limits,qos TRES=gres/gpu >> "$SLURM_CONF"
  ns slurmdbd
  soon ns sacctmgr -i add cluster ci
}
soon() { for _ in $(seq 120); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done; "$@"; }
case $1 in
start)
  [ ! -e "$D/ns.pid" ] || { echo "already started; stop first" >&2; exit 1; }
  rm -rf "$D/state" "$D/spool"; mkdir -p "$D"/{state,spool/n1,spool/n2,log}; chmod 755 "$D"
  # 127.0.0.2: Slurm resolves with AI_ADDRCONFIG, which fails if 127.0.0.1 is the only address
  # /dev/shm: MPICH names a file there by the job's id, and a killed job leaves it behind. A later cluster's job
  # of that id would take it for its own, and hang or abort in MPI's start-up.
  setsid unshare --net --mount --ipc sh -ec "ip link set lo up; ip addr add 127.0.0.2/8 dev lo
    mount -t tmpfs shm /dev/shm; echo \$\$ > $D/ns.pid; exec sleep infinity" >"$D/log/ns.log" 2>&1 </dev/null &
  for _ in $(seq 50); do [ -s "$D/ns.pid" ] && break; sleep 0.1; done
  H=$(hostname -s)
  cat > "$SLURM_CONF" <<CONF
ClusterName=ci
SlurmctldHost=$H(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$D/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
TmpFS=$D/spool/%n
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd-%n.pid
SlurmctldLogFile=$D/log/slurmctld.log
SlurmdLogFile=$D/log/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherParams=OverMemoryKill
JobAcctGatherFrequency=2
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MinJobAge=3600
KillWait=5
GresTypes=gpu
NodeName=n1 NodeAddr=127.0.0.1 Port=17001 CPUs=4 RealMemory=8000 Gres=gpu:2
NodeName=n2 NodeAddr=127.0.0.1 Port=17002 CPUs=4 RealMemory=8000
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MessageTimeout=4
PartitionName=ci Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=ALL PriorityTier=10
PartitionName=short Nodes=ALL MaxTime=1
CONF
  echo "NodeName=n1 Name=gpu File=/dev/zero,/dev/full" > "$D/gres.conf"  # any device will do for booking
  rm -f "$D/munge.key"; mungekey -c -k "$D/munge.key"
  ns munged --socket="$D/munge.sock" --key-file="$D/munge.key" --pid-file="$D/munged.pid" \
     --log-file="$D/log/munged.log" --seed-file="$D/munge.seed"
  [ "${2:-}" != accounting ] || start_accounting
  ns slurmctld -c
  # Open MPI 5 finds a node's ranks by its host name.
  { cat /etc/hosts; echo "127.0.0.1 n1 n2"; } > "$D/hosts"; ns mount --bind "$D/hosts" /etc/hosts
  for n in n1 n2; do ns unshare --uts sh -ec "hostname $n; slurmd -N $n"; done
  for _ in $(seq 60); do [ "$(ns sinfo -h -t idle -o %D)" = 2 ] && exit 0; sleep 0.5; done
  echo "nodes did not come up; see $D/log" >&2; exit 1 ;;
run) shift; exec nsenter -t "$(cat "$D/ns.pid")" "${ENTER[@]}" "$@" ;;
stop-controller) end slurmctld ;;
start-controller) shift; ns slurmctld "$@" ;;  # with -c, it forgets every job
stop)
  [ -e "$D/ns.pid" ] || exit 0
  ns timeout 10 scancel --me || true
  for _ in $(seq 40); do [ -z "$(ns timeout 5 squeue -h)" ] && break; sleep 0.5; done
  for f in slurmd-n1 slurmd-n2 slurmctld slurmdbd db munged ns; do end $f; done ;;
esac
