// Package ranks joins the processes that train one model together: it finds a process's place from
// its launcher's variables, connects all over TCP, and sums gradients across them.
package ranks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/transducer/transducer/kernels"
)

const (
	mostRanks = 4096
	lastPort  = 65535
	// Without a port of its own, a job draws a few of these by its id. They lie below those
	// that Linux hands out, and above PyTorch's 29500 and the ones that people count up from it.
	firstDefaultPort, defaultPorts, drawnPorts = 29701, 1800, 4
)

// Place is where a process stands among the ranks.
type Place struct {
	Rank, Size int
	Local      int    // the rank among those of its machine
	Host       string // of rank 0
	Ports      []int  // rank 0 listens on the first that is free
	// Only processes with the same Job and Secret can join each other. Either may be empty.
	Job, Secret string
}

// launcher names the variables that one kind of launcher sets.
type launcher struct{ rank, size, local, localSize, job, secret string }

var (
	torchrun = launcher{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID", ""}
	openMPI  = launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
		"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}
	mpich = launcher{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_JOBID", "PMI_SHARED_SECRET"}
	// Not SLURM_NTASKS, which a batch script also has, though it is one process.
	srun = launcher{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "", "SLURM_JOB_ID", "PMI_SHARED_SECRET"}
)

// environment reads variables, and keeps the first fault.
type environment struct {
	get func(string) string
	err error
}

func (e *environment) failf(format string, args ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf("%w: %s", kernels.ErrInvalid, fmt.Sprintf(format, args...)))
}

func (e *environment) has(name string) bool { return name != "" && e.get(name) != "" }

func (e *environment) number(name string, least, most int) int {
	value, err := strconv.Atoi(e.get(name))
	if err != nil || value < least || value > most {
		e.failf("the variable %s is %q, and must be a number from %d to %d", name, e.get(name), least, most)
	}
	return value
}

// FromEnvironment finds the place that torchrun, mpirun or srun gave this process. Without any, it is alone.
func FromEnvironment(getenv func(string) string) (Place, error) {
	e := &environment{get: getenv}
	l, found := e.launcher()
	if !found {
		return Place{Size: 1}, nil
	}
	place := e.place(l)
	return place, e.err
}

// launcher finds the innermost one: torchrun and mpirun often run inside a Slurm job.
func (e *environment) launcher() (l launcher, found bool) {
	switch {
	case e.has(torchrun.size) && (e.has(torchrun.rank) || e.get(torchrun.size) == "1"):
		return torchrun, true
	case e.has(openMPI.size):
		l = openMPI
	case e.has(mpich.size) && (e.has(mpich.local) || !e.has(srun.size)): // srun sets MPICH's rank and size too, but not its local rank
		l = mpich
	case e.has(srun.size):
		l = srun
	default:
		return torchrun, e.has(torchrun.size)
	}
	// Scripts written for PyTorch export WORLD_SIZE, and leave the rank to the launcher.
	if e.has(torchrun.size) && e.number(torchrun.size, 1, mostRanks) != e.number(l.size, 1, mostRanks) {
		e.failf("WORLD_SIZE is %s and RANK is not set, but the launcher started %s ranks (%s)", e.get(torchrun.size), e.get(l.size), l.size)
	}
	return l, true
}

func (e *environment) place(l launcher) Place {
	p := Place{Size: e.number(l.size, 1, mostRanks)}
	if p.Size == 1 {
		return p
	}
	if !e.has(l.rank) {
		e.failf("%s is %d, but %s is not set: start every rank with a launcher, such as srun or torchrun", l.size, p.Size, l.rank)
	}
	p.Rank, p.Job = e.number(l.rank, 0, p.Size-1), e.job(l)
	if p.Local = p.Rank; e.has(l.local) {
		p.Local = e.number(l.local, 0, p.Size-1)
	}
	if p.Secret = e.get("TRANSDUCER_SECRET"); e.has(l.secret) {
		p.Secret += "\x00" + e.get(l.secret)
	}
	p.Host, p.Ports = e.host(l), e.ports(p.Job)
	return p
}

func (e *environment) job(l launcher) string {
	job := e.get(l.job)
	switch {
	case l == srun:
		job += "." + e.get("SLURM_STEP_ID")
	case (job == "" || job == "none") && e.has(srun.size): // "none" is torchrun's default
		job = e.get(srun.job) // without the step, since each machine may have its own
	}
	if e.torchrunHasThePort() { // which tells it from its neighbours, even without an id
		job += ":" + e.get("MASTER_PORT")
	}
	return job
}

func (e *environment) torchrunHasThePort() bool {
	return e.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
}

func (e *environment) host(l launcher) string {
	// Slurm's count of nodes is that of the ranks only if each of its tasks is one.
	bySlurm := e.get(srun.size) == e.get(l.size) && e.has("SLURM_STEP_NUM_NODES")
	named := e.get("MASTER_ADDR")
	switch {
	case e.get(l.localSize) == e.get(l.size), l == srun && e.get("SLURM_STEP_NUM_NODES") == "1":
		return "127.0.0.1" // so that a job on one machine opens no port to others
	case isLoopback(named) && (e.has(l.localSize) || bySlurm && e.get("SLURM_STEP_NUM_NODES") != "1"):
		e.failf("MASTER_ADDR is %s, which is each machine itself, and the launcher puts the ranks on several machines: it must name that of rank 0", named)
	case named != "":
		return named
	case l == srun && e.has("SLURM_STEP_NODELIST"):
		return firstNode(e.get("SLURM_STEP_NODELIST"))
	}
	e.failf("%s is %s, so MASTER_ADDR must name the machine of rank 0", l.size, e.get(l.size))
	return ""
}

// isLoopback reports whether calling host reaches the caller's own machine, whichever that is.
func isLoopback(host string) bool {
	ip := net.ParseIP(host)
	return ip.IsLoopback() || ip.IsUnspecified() || strings.EqualFold(host, "localhost") || strings.EqualFold(host, "localhost.localdomain")
}

func (e *environment) ports(job string) []int {
	switch {
	case e.has("TRANSDUCER_PORT"):
		return []int{e.number("TRANSDUCER_PORT", 1, lastPort)}
	case e.has("MASTER_PORT") && !e.torchrunHasThePort():
		return []int{e.number("MASTER_PORT", 1, lastPort)}
	case job == "": // two such jobs could not tell each other apart, so the second must find the port taken
		return []int{firstDefaultPort}
	}
	random, ports := rand.NewChaCha8(sha256.Sum256([]byte(job))), make([]int, drawnPorts)
	for i := range ports {
		ports[i] = firstDefaultPort + int(random.Uint64()%defaultPorts)
	}
	return ports
}

var (
	nodeRanges = regexp.MustCompile(`\[(\d+)[^\]]*\]`)
	laterNodes = regexp.MustCompile(`,.*`)
)

// firstNode returns gpu07 for a list of Slurm's such as "gpu[07-09,12],cpu3".
func firstNode(list string) string {
	return laterNodes.ReplaceAllString(nodeRanges.ReplaceAllString(list, "$1"), "")
}
