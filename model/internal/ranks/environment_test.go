package ranks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
)

func placeIn(variables string) (Place, error) {
	values := map[string]string{}
	for _, field := range strings.Fields(variables) {
		name, value, _ := strings.Cut(field, "=")
		values[name] = value
	}
	return FromEnvironment(func(name string) string { return values[name] })
}

const (
	byTorchrun = " RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=head MASTER_PORT=29500 TORCHELASTIC_RUN_ID=a "
	bySlurm    = " SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=gpu[07-09,12],cpu3 MASTER_PORT=4000 "
	byOpenMPI  = " OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
	agentStore = " TORCHELASTIC_USE_AGENT_STORE=True "
)

func TestLaunchersGiveThePlace(t *testing.T) {
	for _, alone := range []string{"", "RANK=7", "RANK=0 WORLD_SIZE=1", "SLURM_PROCID=0 SLURM_NTASKS=8", bySlurm + "WORLD_SIZE=1"} {
		if got, err := placeIn(alone); err != nil || got.Size != 1 || got.Rank != 0 {
			t.Errorf("%s: got %+v, %v; want a lone process", alone, got, err)
		}
	}
	for _, c := range [][2]string{ // rank, size, local rank, address and job
		{byTorchrun, "3 4 1 head:29500 a"},
		{bySlurm + byTorchrun, "3 4 1 head:29500 a"},
		{bySlurm + byTorchrun + "TORCHELASTIC_RUN_ID=none", "3 4 1 head:29500 77"},
		{byTorchrun + "MASTER_ADDR=fd00::1", "3 4 1 [fd00::1]:29500 a"},
		{byTorchrun + "LOCAL_WORLD_SIZE=4 MASTER_ADDR=localhost", "3 4 1 127.0.0.1:29500 a"},
		{byTorchrun + agentStore + "TRANSDUCER_PORT=9", "3 4 1 head:9 a:29500"},
		{"RANK=1 WORLD_SIZE=2 MASTER_ADDR=localhost", "1 2 1 localhost:29701 "},
		{bySlurm, "5 8 1 gpu07:4000 77.0"},
		{bySlurm + "WORLD_SIZE=8 MASTER_ADDR=head", "5 8 1 head:4000 77.0"},
		{bySlurm + "PMI_RANK=5 PMI_SIZE=8", "5 8 1 gpu07:4000 77.0"},
		{bySlurm + "SLURM_STEP_NODELIST=a,b[1-2]", "5 8 1 a:4000 77.0"},
		{bySlurm + "SLURM_STEP_NODELIST=r[1,3]n[01-4]", "5 8 1 r1n01:4000 77.0"},
		{bySlurm + "SLURM_STEP_NUM_NODES=1 MASTER_ADDR=localhost", "5 8 1 127.0.0.1:4000 77.0"},
		{bySlurm + byOpenMPI + "PMIX_NAMESPACE=n", "1 2 1 127.0.0.1:4000 n"},
		{byOpenMPI + "WORLD_SIZE=2", "1 2 1 127.0.0.1:29701 "},
		{"PMI_RANK=2 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 MASTER_ADDR=n0 MASTER_PORT=9 PMI_JOBID=j", "2 4 0 n0:9 j"},
	} {
		p, err := placeIn(c[0])
		if got := fmt.Sprintf("%d %d %d %s %s", p.Rank, p.Size, p.Local, p.where(), p.Job); err != nil || got != c[1] {
			t.Errorf("%s: got %s, %v; want %s", c[0], got, err, c[1])
		}
	}
}

func TestWrongVariablesAreNamed(t *testing.T) {
	const spread = "several machines"
	for _, c := range [][2]string{
		{"WORLD_SIZE=2", "RANK is not set"},
		{"WORLD_SIZE=8 SLURM_PROCID=0 SLURM_NTASKS=8", "srun"}, // a batch script
		{bySlurm + "WORLD_SIZE=16", "started 8 ranks"},
		{"WORLD_SIZE=two", `WORLD_SIZE is "two"`},
		{byTorchrun + "RANK=4", "from 0 to 3"},
		{byTorchrun + "MASTER_PORT=70000", "MASTER_PORT"},
		{byOpenMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=1", "MASTER_ADDR"},
		{byOpenMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=1 MASTER_ADDR=::1", spread},
		{byTorchrun + "MASTER_ADDR=localhost", spread},
		{byTorchrun + "MASTER_ADDR=0.0.0.0", spread},
		{bySlurm + "MASTER_ADDR=127.0.1.1", spread},
		{bySlurm + "RANK=5 WORLD_SIZE=8 MASTER_ADDR=localhost", spread},
	} {
		_, err := placeIn(c[0])
		kerneltest.Refused(t, err, c[1])
	}
}

func TestNeighbouringJobsKeepApart(t *testing.T) {
	ports := func(variables string) []int { return testkit.Must(placeIn(variables))(t).Ports }
	if a := ports(byOpenMPI + "PMIX_NAMESPACE=a"); slices.Equal(a, ports(byOpenMPI+"PMIX_NAMESPACE=b")) {
		t.Errorf("two jobs both meet at %v", a)
	}
	firsts := map[int]bool{}
	for port := 29500; port < 29510; port++ {
		job := byTorchrun + agentStore + fmt.Sprint("TORCHELASTIC_RUN_ID=none MASTER_PORT=", port)
		got := ports(job)
		if !slices.Equal(got, ports(job+" RANK=0")) || len(got) < 2 || slices.Min(got) <= 29700 || slices.Max(got) > 31500 || firsts[got[0]] {
			t.Errorf("beside torchrun's port %d, the ranks meet at %v", port, got)
		}
		firsts[got[0]] = true
	}
}

func TestEverySecretCounts(t *testing.T) {
	secrets := map[string]bool{}
	for _, variables := range []string{
		bySlurm, bySlurm + "TRANSDUCER_SECRET=a", bySlurm + "PMI_SHARED_SECRET=b", bySlurm + "TRANSDUCER_SECRET=a PMI_SHARED_SECRET=b",
		byOpenMPI + "OMPI_MCA_orte_precondition_transports=c",
	} {
		secret := testkit.Must(placeIn(variables))(t).Secret
		if secrets[secret] {
			t.Errorf("%s gives the secret %q again", variables, secret)
		}
		secrets[secret] = true
	}
}

func TestBalanceGivesEveryExampleToOneRank(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		tokens := make([]int, 1+random.IntN(40))
		for i := range tokens {
			tokens[i] = 1 + random.IntN(200)
		}
		parts := Balance(tokens, 1+random.IntN(8))
		loads := make([]int, len(parts))
		for rank, part := range parts {
			for _, example := range part {
				loads[rank] += tokens[example]
			}
		}
		all := slices.Sorted(slices.Values(slices.Concat(parts...)))
		if len(all) != len(tokens) || len(slices.Compact(all)) != len(tokens) || slices.Max(loads)-slices.Min(loads) > slices.Max(tokens) {
			t.Fatalf("%v became %v, with loads %v", tokens, parts, loads)
		}
	}
}
