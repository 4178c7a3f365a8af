package graph

import (
	"fmt"
	"io"
	"strings"
)

// WriteDOT draws, in Graphviz's language, the ops that a kept value depends on.
func (b *Builder) WriteDOT(w io.Writer) error {
	if b.err != nil {
		return b.err
	}
	lines := []string{"digraph model {", "\tnode [shape=box];"}
	drawn := map[*Value]bool{}
	steps, _ := b.wantedSteps()
	for _, s := range steps {
		lines = append(lines, fmt.Sprintf("\top%d [label=%q];", s.index, s.Name))
		for _, in := range s.In {
			from := fmt.Sprintf("%q", in.name)
			if in.producer != nil {
				from = fmt.Sprintf("op%d", in.producer.index)
			} else if !drawn[in] {
				drawn[in] = true
				lines = append(lines, fmt.Sprintf("\t%s [shape=ellipse];", from))
			}
			lines = append(lines, fmt.Sprintf("\t%s -> op%d [label=%q];", from, s.index, in.Shape))
		}
	}
	_, err := io.WriteString(w, strings.Join(append(lines, "}\n"), "\n"))
	return err
}
