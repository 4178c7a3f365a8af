package vec

import (
	"fmt"
	"os"
	"strings"
)

// pathVariable forces a path, so that each can be tested and timed on one processor.
const pathVariable = "TRANSDUCER_CPU_PATH"

// path is the routines of one instruction set.
type path struct {
	name string
	use  func()
}

// paths lists those that this processor runs, fastest first.
var paths = append(assemblyPaths(), path{name: "go", use: func() {}})

var (
	// Name names the path in use.
	Name string
	// ErrPath says why that is not the one that the environment asks for.
	ErrPath error
)

func init() {
	var chosen path
	chosen, ErrPath = choose(paths, os.Getenv(pathVariable))
	Name = chosen.name
	chosen.use()
}

// choose gives the default together with any error.
func choose(from []path, wanted string) (path, error) {
	usual := from[0]
	if wanted == "" {
		return usual, nil
	}
	var names []string
	for _, p := range from {
		if strings.EqualFold(p.name, wanted) {
			return p, nil
		}
		names = append(names, p.name)
	}
	return usual, fmt.Errorf("%s is %q, but this build and processor have only: %s", pathVariable, wanted, strings.Join(names, ", "))
}
