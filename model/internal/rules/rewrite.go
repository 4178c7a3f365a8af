package rules

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// bytesPerStep is how much text an operator such as contains reads in the time of a step.
const bytesPerStep = 32

// rewrite binds a node's columns and adds up its cost. It refuses every kind of node and function that it does not list.
func (t *test) rewrite(node *ast.Node) (operand, error) {
	t.cost += t.repeats
	if name, isName := pathOf(*node); isName {
		return t.column(node, name)
	}
	switch n := (*node).(type) {
	case *ast.NilNode, *ast.BoolNode:
		return operand{}, nil
	case *ast.IntegerNode, *ast.FloatNode:
		return operand{kind: catalogue.Number}, nil
	case *ast.StringNode:
		return operand{kind: catalogue.Text, size: float64(len(n.Value))}, nil
	case *ast.PointerNode:
		return operand{size: bytesPerStep}, nil
	case *ast.MemberNode:
		return t.element(node, n)
	case *ast.ArrayNode:
		return t.list(n)
	case *ast.UnaryNode:
		if n.Operator == "!" || n.Operator == "not" {
			return operand{}, t.condition(&n.Node)
		}
		o, err := t.rewrite(&n.Node)
		return o.derived(), err
	case *ast.BinaryNode:
		return t.binary(node, n)
	case *ast.ConditionalNode:
		err := t.condition(&n.Cond)
		yes, yesErr := t.rewrite(&n.Exp1)
		no, noErr := t.rewrite(&n.Exp2)
		yes.size = max(yes.size, no.size)
		return yes.derived(), cmp.Or(err, yesErr, noErr)
	case *ast.BuiltinNode:
		return t.call(node, n)
	case *ast.CallNode:
		name, _ := pathOf(n.Callee)
		return operand{}, errFunction(n, name)
	}
	return operand{}, errorAt(*node, "a rule cannot use this part of the language")
}

// derived describes a value that is computed from this one.
func (o operand) derived() operand {
	if o.column = nil; o.kind == catalogue.Category {
		o.kind = catalogue.Text
	}
	return o
}

// condition rewrites a node that must be true or false. A boolean or a number is true if it is above 0.
func (t *test) condition(node *ast.Node) error {
	o, err := t.rewrite(node)
	switch {
	case err != nil:
		return err
	case o.isBlank():
		ast.Patch(node, &ast.BoolNode{})
	case o.isNumber():
		ast.Patch(node, &ast.BinaryNode{Operator: ">", Left: *node, Right: &ast.IntegerNode{}})
	}
	return nil
}

// list takes only literals, so that it is built once.
func (t *test) list(n *ast.ArrayNode) (operand, error) {
	for i, element := range n.Nodes {
		if number, isNumber := numberOf(element); isNumber {
			if _, isNegated := element.(*ast.UnaryNode); isNegated {
				ast.Patch(&n.Nodes[i], &ast.FloatNode{Value: number})
			}
			continue
		}
		switch element.(type) {
		case *ast.StringNode, *ast.BoolNode:
		default:
			return operand{}, errorAt(element, "a list may hold only numbers, texts in quotes, true and false")
		}
	}
	return operand{isList: true, size: float64(len(n.Nodes))}, nil
}

// numberOf returns the value of a literal number.
func numberOf(node ast.Node) (float64, bool) {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return float64(n.Value), true
	case *ast.FloatNode:
		return n.Value, true
	case *ast.UnaryNode:
		number, ok := numberOf(n.Node)
		return -number, ok && n.Operator == "-"
	}
	return 0, false
}

// functions gives the kind of each one's result, where that is always the same.
var functions = map[string]catalogue.Kind{
	"len": catalogue.Number, "abs": catalogue.Number, "ceil": catalogue.Number, "floor": catalogue.Number, "round": catalogue.Number, "int": catalogue.Number,
	"min": catalogue.Number, "max": catalogue.Number, "count": catalogue.Number,
	"lower": catalogue.Text, "upper": catalogue.Text, "trim": catalogue.Text,
	"hasPrefix": "", "hasSuffix": "", "any": "", "all": "", "none": "", "one": "",
	"date": catalogue.Date, "now": catalogue.Date, "duration": catalogue.Number,
}

func errFunction(node ast.Node, name string) error {
	return errorAt(node, "a rule has no function %.80q, only %s", name, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
}

func (t *test) call(node *ast.Node, n *ast.BuiltinNode) (result operand, err error) {
	kind, allowed := functions[n.Name]
	if !allowed {
		return operand{}, errFunction(n, n.Name)
	} else if kind == catalogue.Date || n.Name == "duration" {
		return operand{kind: kind}, t.seconds(node, n)
	}
	var argument operand
	for i := 0; i < len(n.Arguments) && err == nil; i++ {
		predicate, isPredicate := n.Arguments[i].(*ast.PredicateNode)
		switch {
		case !isPredicate:
			argument, err = t.rewrite(&n.Arguments[i])
			t.cost, result.size = t.cost+t.repeats*argument.steps(), max(result.size, argument.size)
		case t.inLoop:
			err = errorAt(n, "%s cannot be used inside another such function", n.Name)
		default:
			t.inLoop, t.repeats = true, max(argument.size, 1)
			err = t.condition(&predicate.Node)
			t.inLoop, t.repeats = false, 1
		}
	}
	if result.kind = kind; kind != catalogue.Text {
		result.size = 0
	}
	return result, err
}

// steps is the cost of reading a value through.
func (o operand) steps() float64 {
	if o.isList {
		return o.size
	}
	return o.size / bytesPerStep
}

// seconds replaces now(), date('2024-01-31') or duration('30d') with its number of them.
func (t *test) seconds(node *ast.Node, n *ast.BuiltinNode) error {
	value, ok := float64(t.now.Unix()), n.Name == "now" && len(n.Arguments) == 0
	if len(n.Arguments) == 1 {
		if text, isText := n.Arguments[0].(*ast.StringNode); isText && n.Name == "date" {
			value, ok = catalogue.ParseDate(text.Value)
		} else if isText && n.Name == "duration" {
			value, ok = parseDuration(text.Value)
		}
	}
	if !ok {
		return errorAt(n, "times are written as now(), date('2024-01-31') and duration('30d') or duration('12h')")
	}
	ast.Patch(node, &ast.FloatNode{Value: value})
	return nil
}

func parseDuration(text string) (seconds float64, ok bool) {
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		count, err := strconv.ParseFloat(days, 64)
		return count * 24 * 60 * 60, err == nil
	}
	duration, err := time.ParseDuration(text)
	return duration.Seconds(), err == nil
}
