// Package ranks joins the processes that train one model together: it finds a process's place from
// its launcher's variables, connects all over TCP, and sums gradients across them.
package ranks

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net"
	"regexp"
	"strconv"

	"github.com/transducer/transducer/kernels"
)

const (
	mostRanks = 4096
	lastPort  = 65535
	// Without a port, a job takes one of these by its name. They lie below those that Linux hands out.
	firstDefaultPort, defaultPorts = 29501, 2000
)

// Place is where a process stands among the ranks.
type Place struct {
	Rank, Size int
	Local      int    // the rank among those of its machine
	Address    string // host:port, where rank 0 listens
	Job        string // keeps apart jobs that meet at one address
}

// launcher names the variables that one kind of launcher sets.
type launcher struct{ rank, size, local, localSize, job string }

// launchers are in the order of precedence: torchrun and mpirun often run inside a Slurm job.
var launchers = []launcher{
	{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE"},
	mpich, srun,
}

var (
	mpich = launcher{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", ""}
	// Not SLURM_NTASKS, which a batch script also has, though it is one process.
	srun = launcher{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "", "SLURM_JOB_ID"}
)

// environment reads variables, and keeps the first fault.
type environment struct {
	get func(string) string
	err error
}

func (e *environment) failf(format string, args ...any) {
	e.err = cmp.Or(e.err, fmt.Errorf("%w: %s", kernels.ErrInvalid, fmt.Sprintf(format, args...)))
}

func (e *environment) number(name string, least, most int) int {
	value, err := strconv.Atoi(e.get(name))
	if err != nil || value < least || value > most {
		e.failf("the variable %s is %q, and must be a number from %d to %d", name, e.get(name), least, most)
	}
	return value
}

// FromEnvironment finds the place that torchrun, mpirun or srun gave this process. Without any, it is alone.
func FromEnvironment(getenv func(string) string) (Place, error) {
	for _, l := range launchers {
		// srun sets MPICH's rank and size too, but not its local rank.
		if getenv(l.size) != "" && (l != mpich || getenv(l.local) != "" || getenv(srun.size) == "") {
			e := &environment{get: getenv}
			place := e.place(l)
			return place, e.err
		}
	}
	return Place{Size: 1}, nil
}

func (e *environment) place(l launcher) Place {
	p := Place{Size: e.number(l.size, 1, mostRanks)}
	if p.Size == 1 {
		return p
	}
	p.Rank, p.Job = e.number(l.rank, 0, p.Size-1), e.get(l.job)
	if l == srun {
		p.Job += "." + e.get("SLURM_STEP_ID")
	}
	if p.Local = p.Rank; e.get(l.local) != "" {
		p.Local = e.number(l.local, 0, p.Size-1)
	}
	p.Address = net.JoinHostPort(e.host(l), strconv.Itoa(e.port(p.Job)))
	return p
}

func (e *environment) host(l launcher) string {
	switch {
	case e.get(l.localSize) == e.get(l.size), l == srun && e.get("SLURM_STEP_NUM_NODES") == "1":
		return "127.0.0.1" // so that a job on one machine opens no port to others
	case e.get("MASTER_ADDR") != "":
		return e.get("MASTER_ADDR")
	case l == srun && e.get("SLURM_STEP_NODELIST") != "":
		return firstNode(e.get("SLURM_STEP_NODELIST"))
	}
	e.failf("%s is %s, so MASTER_ADDR must name the machine of rank 0", l.size, e.get(l.size))
	return ""
}

func (e *environment) port(job string) int {
	switch {
	case e.get("TRANSDUCER_PORT") != "":
		return e.number("TRANSDUCER_PORT", 1, lastPort)
	case e.get("MASTER_PORT") == "":
		return firstDefaultPort + int(crc32.ChecksumIEEE([]byte(job))%defaultPorts)
	case e.get("TORCHELASTIC_USE_AGENT_STORE") == "True": // torchrun itself listens on MASTER_PORT
		return e.number("MASTER_PORT", 1, lastPort-1) + 1
	}
	return e.number("MASTER_PORT", 1, lastPort)
}

var (
	nodeRanges = regexp.MustCompile(`\[(\d+)[^\]]*\]`)
	laterNodes = regexp.MustCompile(`,.*`)
)

// firstNode returns gpu07 for a list of Slurm's such as "gpu[07-09,12],cpu3".
func firstNode(list string) string {
	return laterNodes.ReplaceAllString(nodeRanges.ReplaceAllString(list, "$1"), "")
}
