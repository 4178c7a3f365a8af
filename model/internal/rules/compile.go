package rules

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/optimizer"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/model/internal/catalogue"
)

// compilation is the work on one expression. Its logic is done on whole sets, and the tests between run on expr's machine.
type compilation struct {
	*Rules
	text  string
	now   time.Time
	tree  *parser.Tree
	steps float64 // of all tests so far
}

type evaluation func() (Set, error)

func (c *compilation) compile() (_ evaluation, err error) {
	config := conf.CreateNew()
	config.MaxNodes = maxNodes
	if c.tree, err = parser.ParseWithConfig(c.text, config); err != nil {
		return nil, err
	}
	evaluate, err := c.logic(c.tree.Node)
	if limit := max(stepsPerItem*len(c.ids), stepsInAll); err == nil && c.steps > float64(limit) {
		return nil, fmt.Errorf("it would take %.0f steps on the %d items, and the limit is %d", c.steps, len(c.ids), limit)
	}
	return evaluate, err
}

var setOperations = map[string]func(a, b Set) Set{"&&": Set.And, "and": Set.And, "||": Set.or, "or": Set.or}

func (c *compilation) logic(node ast.Node) (evaluation, error) {
	if n, is := node.(*ast.UnaryNode); is && (n.Operator == "!" || n.Operator == "not") {
		operand, err := c.logic(n.Node)
		return func() (Set, error) {
			set, err := operand()
			if err != nil {
				return nil, err
			}
			return set.not(len(c.ids)), nil
		}, err
	}
	n, is := node.(*ast.BinaryNode)
	if !is || setOperations[n.Operator] == nil {
		return c.test(node)
	}
	left, leftErr := c.logic(n.Left)
	right, rightErr := c.logic(n.Right)
	return func() (Set, error) {
		a, aErr := left()
		b, bErr := right()
		if err := cmp.Or(aErr, bErr); err != nil {
			return nil, err
		}
		return setOperations[n.Operator](a, b), nil
	}, cmp.Or(leftErr, rightErr)
}

// test is a part of an expression that runs for each item, or for each distinct value of the one column that it reads.
type test struct {
	*compilation
	variables map[string]variable
	columns   map[*catalogue.Column]bool // nil stands for the id
	cost      float64                    // in steps, of one run
	repeats   float64                    // how often a run evaluates the node at hand
	inLoop    bool
}

// variable gives what a test reads of an item.
type variable func(item int) any

func (c *compilation) test(node ast.Node) (evaluation, error) {
	t := &test{compilation: c, variables: map[string]variable{}, columns: map[*catalogue.Column]bool{}, repeats: 1}
	if err := t.condition(&node); err != nil {
		return nil, err
	}
	key := ast.Dump(node)
	program, err := t.program(node)
	if err != nil {
		return nil, err
	}
	classes, runs := t.classes(), len(c.ids)
	if classes != nil {
		runs = len(classes.firsts)
	}
	c.steps += t.cost*float64(runs) + float64(len(c.ids))/8
	return func() (Set, error) {
		return c.tests.Get(key, func() (Set, error) { return t.run(program, classes) })
	}, nil
}

func (t *test) program(node ast.Node) (*vm.Program, error) {
	config, tree := conf.New(t.environment(map[string]any{}, 0)), &parser.Tree{Node: node, Source: t.tree.Source}
	result, err := checker.Check(tree, config)
	if err == nil && (result == nil || result.Kind() != reflect.Bool) {
		err = errorAt(node, "this is a value, where a condition is needed")
	}
	if err == nil {
		err = optimizer.Optimize(&tree.Node, config)
	}
	if err != nil {
		return nil, err
	}
	return compiler.Compile(tree, config)
}

func (t *test) environment(values map[string]any, item int) map[string]any {
	for name, value := range t.variables {
		values[name] = value(item)
	}
	return values
}

// classes returns those of a test's only column, unless nearly every item would have its own.
func (t *test) classes() *classes {
	for c := range t.columns {
		if len(t.columns) == 1 && c != nil && c.Kind != catalogue.Text && c.Kind != catalogue.Vector {
			return t.Rules.classes[c]()
		}
	}
	return nil
}

func (t *test) run(program *vm.Program, by *classes) (Set, error) {
	if by == nil {
		by = &classes{of: make([]int32, len(t.ids))}
		for item := range by.of {
			by.of[item] = int32(item)
		}
		by.firsts = by.of
	}
	const perStep = 30 * time.Nanosecond
	passes := make([]bool, len(by.firsts))
	var failure atomic.Pointer[error]
	spread.Ranges(len(passes), time.Duration(t.cost*float64(len(passes)))*perStep, func(first, end int) {
		var machine vm.VM
		values := map[string]any{}
		for class := first; class < end && failure.Load() == nil; class++ {
			item := by.firsts[class]
			result, err := machine.Run(program, t.environment(values, int(item)))
			if passes[class], _ = result.(bool); err != nil {
				message, _, _ := strings.Cut(err.Error(), " (") // the position is that in the first expression to have the test
				failure.Store(new(fmt.Errorf("it fails on the item %.80q: %s", t.ids[item], message)))
			}
		}
	})
	if err := failure.Load(); err != nil {
		return nil, *err
	}
	return expand(by.of, passes), nil
}
