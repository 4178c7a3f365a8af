package ranks_test

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model/internal/ranks"
)

// linkLen is more than one piece of the host's transport.
const linkLen = 1<<20 + 77

func TestTwoProcessesOnCPUs(t *testing.T) {
	twoProcesses(t, func() kernels.Device { return cpu.New() })
}

func TestTwoProcessesOnOneGPU(t *testing.T) {
	if os.Getenv("TRANSDUCER_NCCL") == "" {
		t.Skip("set TRANSDUCER_NCCL to libnccl.so.2 or its path, with NCCL_SOCKET_IFNAME=lo and NCCL_HOSTID=first")
	}
	twoProcesses(t, func() kernels.Device { return testenv.GPU(t) })
}

// twoProcesses is rank 0, and runs the same test again as rank 1, which dies when rank 0 expects another sum.
func twoProcesses(t *testing.T, open func() kernels.Device) {
	device, group := open(), joinOwnChild(t)
	link := testkit.Must(ranks.Connect(group, device))(t)
	testkit.CloseLater(t, link)
	ramp := func(factor int) []float32 {
		values := make([]float32, linkLen)
		for i := range values {
			values[i] = float32(factor * (i % 1009))
		}
		return values
	}
	own, all := testkit.Must(kernels.NewTensor(device, kernels.F32, 1, linkLen))(t), testkit.Must(kernels.NewTensor(device, kernels.F32, 1, 2*linkLen))(t)
	testkit.Check(t, kernels.Upload(device, own, ramp(1+group.Rank)))
	testkit.Check(t, link.AllGather(own, all))
	testkit.Check(t, link.AllReduce(own))
	if !slices.Equal(testkit.Must(kernels.Download[float32](device, all))(t), append(ramp(1), ramp(2)...)) {
		t.Fatal("the gathered values are wrong")
	}
	if !slices.Equal(testkit.Must(kernels.Download[float32](device, own))(t), ramp(3)) {
		t.Fatal("the sum is wrong")
	}
	// Each half is summed as the operation before leaves it, while the next runs.
	for half, factor := range []float32{2, 4} {
		part := all.SliceCols(half*linkLen, linkLen)
		testkit.Check(t, device.Scale(kernels.Scale{X: part, Factor: factor}))
		testkit.Check(t, link.StartAllReduce(part))
	}
	testkit.Check(t, link.FinishAllReduces())
	if !slices.Equal(testkit.Must(kernels.Download[float32](device, all))(t), append(ramp(4), ramp(16)...)) {
		t.Fatal("the started sums are wrong")
	}
	kerneltest.Refused(t, link.AllGather(own, own), "AllGather")
	if counts := testkit.Must(link.Counts(5 + group.Rank))(t); !slices.Equal(counts, []int{5, 6}) {
		t.Fatalf("the counts are %v", counts)
	}
	if group.Rank == 1 {
		testkit.Check(t, testkit.Must(os.FindProcess(os.Getpid()))(t).Kill())
		select {}
	}
	testkit.Fails(t, cmp.Or(link.StartAllReduce(own), link.FinishAllReduces()), "rank 1 has ended")
}

func joinOwnChild(t *testing.T) (group *ranks.Group) {
	const childMark = "TRANSDUCER_TEST_CHILD"
	defer func() {
		if group != nil {
			testkit.CloseLater(t, group)
		}
	}()
	// NCCL lets two ranks share a card only if it takes them for two machines.
	hostID := "NCCL_HOSTID=second"
	if os.Getenv(childMark) != "" {
		return testkit.Must(ranks.Join(t.Context(), testkit.Must(ranks.FromEnvironment(os.Getenv))(t), slog.Default()))(t)
	}
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	child, output := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$"), new(bytes.Buffer)
	child.Stdout, child.Stderr = output, output
	child.Env = append(os.Environ(), childMark+"=1", hostID, "RANK=1", "WORLD_SIZE=2", "LOCAL_WORLD_SIZE=2", "TORCHELASTIC_RUN_ID=test", "TRANSDUCER_SECRET=shared",
		fmt.Sprint("TRANSDUCER_PORT=", listener.Addr().(*net.TCPAddr).Port))
	testkit.Check(t, child.Start())
	t.Cleanup(func() {
		_, _ = child.Process.Kill(), child.Wait()
		if t.Failed() {
			t.Logf("rank 1 said:\n%s", output)
		}
	})
	return testkit.Must(ranks.Host(t.Context(), ranks.Place{Size: 2, Job: "test", Secret: "shared"}, listener))(t)
}
