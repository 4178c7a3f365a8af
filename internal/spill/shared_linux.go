package spill

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Machine is the same in the processes that can open each other's spaces. It is empty if there can be none.
func Machine() string {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	processes, processesErr := os.Readlink("/proc/self/ns/pid")
	probe, memoryErr := openMemoryFile()
	if cmp.Or(memoryErr, probe.Close(), bootErr, processesErr) != nil {
		return ""
	}
	return fmt.Sprint(string(boot), processes, os.Geteuid())
}

func openMemoryFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("transducer", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), "memory"), nil
}
