// Package hostmemory finds how much memory the machine, or this process's container, has.
package hostmemory

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pbnjay/memory"
)

// Unknown stands in for a size that the system does not tell.
const Unknown = 1 << 40

// Total is the bytes that this process may have in all.
var Total = sync.OnceValue(func() int {
	total, _ := Read(os.DirFS("/"))
	return min(total, cmp.Or(int(memory.TotalMemory()), Unknown))
})

// Read returns the bytes that this process may have in all, and those that the machine has available, as Linux shows them under root.
func Read(root fs.FS) (total, available int) {
	const kibibyte = 1 << 10
	total = readSize(root, "proc/meminfo", "MemTotal:", kibibyte)
	for _, file := range cgroupLimits(root) {
		total = min(total, readSize(root, file, "", 1))
	}
	return total, readSize(root, "proc/meminfo", "MemAvailable:", kibibyte)
}

// cgroupLimits lists the files that limit this process's memory: its cgroup's, and those of every
// ancestor that is mounted. Under systemd, Slurm or Kubernetes, any of them may be the lowest.
func cgroupLimits(root fs.FS) (files []string) {
	hasMemory := func(list string) bool { return slices.Contains(strings.Split(list, ","), "memory") }
	groups := map[string]string{} // by the type of their file system
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); { // id, controllers, path
		case len(fields) == 3 && fields[1] == "":
			groups["cgroup2"] = fields[2]
		case len(fields) == 3 && hasMemory(fields[1]):
			groups["cgroup"] = fields[2]
		}
	}
	unescape := strings.NewReplacer(`\040`, " ", `\134`, `\`).Replace
	for line := range strings.Lines(readText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		var name string
		switch {
		case system[0] == "cgroup2":
			name = "memory.max"
		case system[0] == "cgroup" && hasMemory(system[2]):
			name = "memory.limit_in_bytes"
		default:
			continue
		}
		// A container's mount often shows only a branch of the hierarchy, from its own group down.
		branch, mountPoint := unescape(mount[3]), unescape(mount[4])
		group, inBranch := strings.CutPrefix(groups[system[0]]+"/", strings.TrimSuffix(branch, "/")+"/")
		if !inBranch {
			continue
		}
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			files = append(files, path.Join(".", mountPoint, group, name))
			if group == "/" {
				break
			}
		}
	}
	return files
}

// readSize returns the number of units that follows label in a file, in bytes.
// Where there is none, there is no known limit.
func readSize(root fs.FS, file, label string, unit int) int {
	_, rest, _ := strings.Cut(readText(root, file), label)
	if fields := strings.Fields(rest); len(fields) > 0 {
		if count, err := strconv.Atoi(fields[0]); err == nil {
			return count * unit
		}
	}
	return Unknown
}

// readText is empty for a file that this system lacks.
func readText(root fs.FS, file string) string {
	text, _ := fs.ReadFile(root, file)
	return string(text)
}
