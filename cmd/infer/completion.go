package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCommand) Help() string {
	return `Example: eval "$(infer completion bash)"

For fish: infer completion fish | source`
}

// The shells ask the program itself, so a saved script never goes out of date.
const bashCompletion = "complete -o default -C 'infer complete-line' infer\n"

var completionScripts = map[string]string{
	"bash": bashCompletion,
	"zsh":  "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\nautoload -U bashcompinit && bashcompinit\n" + bashCompletion,
	"fish": "complete -c infer -a '(env COMP_LINE=(commandline -cp) infer complete-line)'\n",
}

func (c *completionCommand) Run(console *console) error {
	_, err := io.WriteString(console.out, completionScripts[c.Shell])
	return err
}

// completeLineCommand prints what may follow the line in COMP_LINE. With nothing, a shell offers files.
type completeLineCommand struct {
	Words []string `arg:"" optional:"" passthrough:"all"` // bash adds three, which the line holds too
}

func (c *completeLineCommand) Run(call *kong.Context, console *console) error {
	line := []rune(os.Getenv("COMP_LINE"))
	if cursor, err := strconv.Atoi(os.Getenv("COMP_POINT")); err == nil {
		line = line[:min(max(cursor, 0), len(line))]
	}
	const marker = "." // makes a word of one that is not begun
	words := strings.Fields(strings.ReplaceAll(string(line), "=", " ") + marker)
	typed := strings.TrimSuffix(words[len(words)-1], marker)
	for _, choice := range choices(call.Model.Node, words[:len(words)-1], typed) {
		if !strings.HasPrefix(choice, typed) {
			continue
		}
		if _, err := fmt.Fprintln(console.out, choice); err != nil {
			return err
		}
	}
	return nil
}

func choices(node *kong.Node, before []string, typed string) (all []string) {
	if len(before) > 1 && before[1] != "help" {
		i := slices.IndexFunc(node.Children, func(command *kong.Node) bool { return command.Name == before[1] })
		if i < 0 {
			return nil
		}
		node = node.Children[i]
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if !flag.IsBool() && len(before) > 0 && before[len(before)-1] == "--"+flag.Name {
			return valuesOf(flag.Value)
		}
		all = append(all, "--"+flag.Name)
	}
	if strings.HasPrefix(typed, "-") {
		return all
	}
	if len(node.Positional) > 0 {
		return valuesOf(node.Positional[0])
	}
	var names []string
	for _, command := range node.Children {
		if !command.Hidden {
			names = append(names, command.Name)
		}
	}
	return names
}

func valuesOf(value *kong.Value) []string {
	if value.Name == "device" {
		return []string{"auto", "cpu", "cuda"}
	}
	return strings.FieldsFunc(value.Enum, func(r rune) bool { return r == ',' })
}
