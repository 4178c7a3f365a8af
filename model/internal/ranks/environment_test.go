package ranks

import (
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

func TestLaunchersGiveThePlace(t *testing.T) {
	const (
		torchrun = " RANK=3 WORLD_SIZE=4 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=head MASTER_PORT=29500 TORCHELASTIC_RUN_ID=a "
		slurm    = " SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=gpu[07-09,12],cpu3 MASTER_PORT=4000 "
		openMPI  = " OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
	)
	for variables, want := range map[string]Place{
		"":                              {Size: 1},
		"RANK=7":                        {Size: 1},
		"RANK=0 WORLD_SIZE=1":           {Size: 1},
		"SLURM_PROCID=0 SLURM_NTASKS=8": {Size: 1}, // a batch script
		torchrun:                        {3, 4, 1, "head:29500", "a"},
		slurm + torchrun:                {3, 4, 1, "head:29500", "a"},
		torchrun + "MASTER_ADDR=::1":    {3, 4, 1, "[::1]:29500", "a"},
		torchrun + "LOCAL_WORLD_SIZE=4": {3, 4, 1, "127.0.0.1:29500", "a"},
		torchrun + "TORCHELASTIC_USE_AGENT_STORE=True":                   {3, 4, 1, "head:29501", "a"},
		torchrun + "TORCHELASTIC_USE_AGENT_STORE=True TRANSDUCER_PORT=9": {3, 4, 1, "head:9", "a"},
		slurm:                                       {5, 8, 1, "gpu07:4000", "77.0"},
		slurm + "PMI_RANK=5 PMI_SIZE=8":             {5, 8, 1, "gpu07:4000", "77.0"},
		slurm + "SLURM_STEP_NODELIST=a,b[1-2]":      {5, 8, 1, "a:4000", "77.0"},
		slurm + "SLURM_STEP_NODELIST=r[1,3]n[01-4]": {5, 8, 1, "r1n01:4000", "77.0"},
		slurm + "SLURM_STEP_NUM_NODES=1":            {5, 8, 1, "127.0.0.1:4000", "77.0"},
		slurm + openMPI:                             {1, 2, 1, "127.0.0.1:4000", ""},
		openMPI:                                     {1, 2, 1, "127.0.0.1:29501", ""},
		"PMI_RANK=2 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 MASTER_ADDR=n0": {2, 4, 0, "n0:29501", ""},
	} {
		if got, err := placeIn(variables); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", variables, got, err, want)
		}
	}
	if a, b := testkit.Must(placeIn(openMPI+"PMIX_NAMESPACE=a"))(t), testkit.Must(placeIn(openMPI+"PMIX_NAMESPACE=b"))(t); a.Address == b.Address {
		t.Errorf("two jobs both meet at %s", a.Address)
	}
	for variables, word := range map[string]string{
		"WORLD_SIZE=2":                           "RANK",
		"WORLD_SIZE=two":                         `WORLD_SIZE is "two"`,
		torchrun + "RANK=4":                      "from 0 to 3",
		torchrun + "MASTER_PORT=70000":           "MASTER_PORT",
		openMPI + "OMPI_COMM_WORLD_LOCAL_SIZE=1": "MASTER_ADDR",
	} {
		_, err := placeIn(variables)
		kerneltest.Refused(t, err, word)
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
