package hostmemory

import (
	"testing"
	"testing/fstest"
)

func TestTheLowestLimitOnTheWayToTheRootCounts(t *testing.T) {
	const machine = 1000 << 10
	unified := func(branch string) string {
		return "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 24 0:26 " + branch + " /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
	}
	legacy := func(branch string) string {
		return "39 36 0:35 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 " + branch + " /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
	}
	for name, c := range map[string]struct {
		groups, mounts string
		limits         map[string]string // under /sys/fs/cgroup
		want           int
	}{
		"no limit":    {"0::/a\n", unified("/"), map[string]string{"a/memory.max": "max\n", "b/memory.max": "1\n"}, machine},
		"a container": {"0::/\n", unified("/"), map[string]string{"memory.max": "500\n"}, 500},
		"a service":   {"0::/system.slice/a:b.service\n", unified("/"), map[string]string{"system.slice/a:b.service/memory.max": "500\n"}, 500},
		"a job's step": {"0::/job/step/task\n", unified("/"),
			map[string]string{"job/memory.max": "500\n", "job/step/memory.max": "700\n", "job/step/task/memory.max": "max\n"}, 500},
		"a mounted branch": {"0::/pod\\x2d1/app\n", unified(`/pod\134x2d1`), map[string]string{"app/memory.max": "500\n"}, 500},
		"another's branch": {"0::/pod12\n", unified("/pod1"), map[string]string{"memory.max": "500\n"}, machine},
		"version 1": {"4:memory:/job/step\n1:cpu:/\n0::/\n", legacy("/"),
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n", "memory/job/memory.limit_in_bytes": "500\n"}, 500},
		"version 1 in a container": {"4:memory:/docker/1\n", legacy("/docker/1"), map[string]string{"memory/memory.limit_in_bytes": "500\n"}, 500},
	} {
		root := fstest.MapFS{
			"proc/meminfo":        {Data: []byte("MemTotal: 1000 kB\nMemAvailable: 600 kB\n")},
			"proc/self/cgroup":    {Data: []byte(c.groups)},
			"proc/self/mountinfo": {Data: []byte(c.mounts)},
		}
		for file, limit := range c.limits {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(limit)}
		}
		if total, available := Read(root); total != c.want || available != 600<<10 {
			t.Errorf("%s: got %d bytes with %d available, want %d", name, total, available, c.want)
		}
	}
	if total, available := Read(fstest.MapFS{}); total != Unknown || available != Unknown {
		t.Errorf("a system that says nothing has %d bytes, with %d available", total, available)
	}
}
