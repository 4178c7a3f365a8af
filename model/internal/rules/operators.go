package rules

import (
	"cmp"
	"math"
	"regexp/syntax"
	"strconv"

	"github.com/expr-lang/expr/ast"

	"github.com/transducer/transducer/model/internal/catalogue"
)

func (t *test) binary(node *ast.Node, n *ast.BinaryNode) (operand, error) {
	if setOperations[n.Operator] != nil {
		return operand{}, cmp.Or(t.condition(&n.Left), t.condition(&n.Right))
	}
	left, leftErr := t.rewrite(&n.Left)
	right, rightErr := t.rewrite(&n.Right)
	if err := cmp.Or(leftErr, rightErr); err != nil {
		return operand{}, err
	}
	if _, isLiteral := n.Right.(*ast.ArrayNode); isLiteral && left.isText() {
		right.size = 1 // it becomes a map
	}
	t.cost += t.repeats * (left.steps() + right.steps())
	switch n.Operator {
	case "==", "!=", "<", "<=", ">", ">=":
		return operand{}, t.comparison(node, n, left, right)
	case "in":
		return operand{}, t.membership(n, left, right)
	case "contains":
		if left.isList {
			n.Operator, n.Left, n.Right = "in", n.Right, n.Left
			return operand{}, t.membership(n, right, left)
		}
		return operand{}, nil
	case "startsWith", "endsWith":
		return operand{}, nil
	case "matches":
		return operand{}, t.pattern(n, left)
	case "??":
		if left.column == nil {
			return operand{}, errorAt(n, "?? follows a column, and gives the value for items that lack it")
		}
		err := cmp.Or(adapt(&n.Right, right, left), adapt(&n.Left, left, right))
		ast.Patch(node, &ast.ConditionalNode{Ternary: true, Cond: t.presence(n, left.column), Exp1: n.Left, Exp2: n.Right})
		if left.isBlank() {
			return right.derived(), err
		}
		return left.derived(), err
	case "+", "-", "*", "/", "%", "**", "^":
		result := operand{kind: catalogue.Number}
		if left.isText() && !left.isBlank() {
			result = operand{kind: catalogue.Text, size: left.size + right.size}
		} else if (left.kind == catalogue.Date) != (right.kind == catalogue.Date) && (n.Operator == "+" || n.Operator == "-") {
			result.kind = catalogue.Date
		}
		adaptBlank(&n.Left, left, right)
		adaptBlank(&n.Right, right, left)
		return result, nil
	}
	return operand{}, errorAt(n, "a rule cannot use the operator %s", n.Operator)
}

func (t *test) comparison(node *ast.Node, n *ast.BinaryNode, left, right operand) error {
	_, leftIsNil := n.Left.(*ast.NilNode)
	_, rightIsNil := n.Right.(*ast.NilNode)
	isEquality := n.Operator == "==" || n.Operator == "!="
	switch column := cmp.Or(left.column, right.column); {
	case (leftIsNil || rightIsNil) && column != nil && isEquality:
		n.Left, n.Right = t.presence(n, column), &ast.BoolNode{}
		return nil
	case leftIsNil || rightIsNil:
		return errorAt(n, "nil is compared with a column, by == or !=")
	case left.kind == catalogue.Tags && !right.isList && isEquality:
		var has ast.Node = &ast.BinaryNode{Operator: "in", Left: n.Right, Right: n.Left}
		has.SetLocation(n.Location())
		err := t.membership(has.(*ast.BinaryNode), right, left)
		if n.Operator == "!=" {
			has = &ast.UnaryNode{Operator: "!", Node: has}
		}
		ast.Patch(node, has)
		return err
	case left.isList || right.isList:
		return errorAt(n, "a list is tested with in, any or len")
	case !isEquality && (left.isText() && !left.isBlank() && right.isNumber() || right.isText() && !right.isBlank() && left.isNumber()):
		return errorAt(n, "%s compares a text with a number", n.Operator)
	}
	return cmp.Or(adapt(&n.Left, left, right), adapt(&n.Right, right, left))
}

// membership also takes a category on the right, since tags of which no item has two are read as one.
func (t *test) membership(n *ast.BinaryNode, left, right operand) error {
	list, isLiteral := n.Right.(*ast.ArrayNode)
	switch {
	case left.isList:
		return errorAt(n, "in takes one value on its left; for tags, write any(tags, # in ['a', 'b'])")
	case isLiteral:
		for i := range list.Nodes {
			element, _ := t.rewrite(&list.Nodes[i])
			t.cost -= t.repeats // that was counted with the list
			if err := adapt(&list.Nodes[i], element, left); err != nil {
				return err
			}
			if _, isText := list.Nodes[i].(*ast.StringNode); isText != left.isText() && left.kind != "" && !left.isBlank() {
				return errorAt(list.Nodes[i], "this cannot be compared with a %s", left.kind)
			}
		}
		return nil
	case right.kind == catalogue.Category:
		n.Operator = "=="
	case right.isText():
		return errorAt(n, "in takes a list on its right; for a text, write title contains 'word'")
	case right.kind != catalogue.Tags:
		return nil
	}
	return adapt(&n.Left, left, operand{kind: catalogue.Text})
}

// pattern takes only a literal, whose cost can be known: that of its program for each byte of the text.
func (t *test) pattern(n *ast.BinaryNode, text operand) error {
	literal, isLiteral := n.Right.(*ast.StringNode)
	if !isLiteral {
		return errorAt(n, "matches takes a pattern in quotes")
	}
	const mostInstructions = 2000
	parsed, err := syntax.Parse(literal.Value, syntax.Perl)
	if err != nil {
		return errorAt(literal, "%v", err)
	}
	size := instructions(parsed)
	if size > mostInstructions {
		return errorAt(literal, "the pattern has %d parts once its repeats are written out, and the limit is %d", size, mostInstructions)
	}
	t.cost += t.repeats * text.size * float64(size) / 8
	return nil
}

func instructions(pattern *syntax.Regexp) int {
	size := 1
	if pattern.Op == syntax.OpLiteral {
		size = len(pattern.Rune)
	}
	for _, part := range pattern.Sub {
		size += instructions(part)
	}
	if pattern.Op == syntax.OpRepeat {
		size *= max(pattern.Min, pattern.Max, 1)
	}
	return size
}

// adapt respells a literal as the other side of a comparison has its values: 7 for the category "7", true for 1, and a date as seconds.
func adapt(node *ast.Node, own, other operand) error {
	number, isNumber := numberOf(*node)
	text, isText := (*node).(*ast.StringNode)
	truth, isTruth := (*node).(*ast.BoolNode)
	switch {
	case other.isBlank():
		if isTruth {
			ast.Patch(node, &ast.StringNode{Value: strconv.FormatBool(truth.Value)})
		}
	case own.isBlank():
		adaptBlank(node, own, other)
	case other.isText() && isNumber && own.kind == catalogue.Number:
		spelt := strconv.FormatFloat(number, 'f', -1, 64)
		if whole, isWhole := (*node).(*ast.IntegerNode); isWhole {
			spelt = strconv.Itoa(whole.Value)
		}
		ast.Patch(node, &ast.StringNode{Value: spelt})
	case other.isNumber() && isTruth:
		ast.Patch(node, &ast.FloatNode{Value: map[bool]float64{true: 1}[truth.Value]})
	case other.isNumber() && isText:
		value, err := strconv.ParseFloat(text.Value, 64)
		if truth, isTruth := catalogue.ParseBoolean(text.Value); isTruth && other.kind == catalogue.Boolean {
			value, err = truth, nil
		}
		if err != nil {
			return errorAt(text, "%.40q cannot be compared with a %s", text.Value, other.kind)
		}
		ast.Patch(node, &ast.FloatNode{Value: value})
	case other.kind == catalogue.Date && own.kind != catalogue.Date:
		seconds, ok := number, isNumber && number >= 1e8 || own.kind == catalogue.Number && !isNumber // a small number would be meant as a year
		if isText {
			seconds, ok = catalogue.ParseDate(text.Value)
		}
		if !ok {
			return errorAt(*node, "a date is compared with one such as '2024-01-31'")
		} else if isText {
			ast.Patch(node, &ast.FloatNode{Value: seconds})
		}
	}
	return nil
}

// adaptBlank makes a missing number of a column that no item has, if that is what the other side needs.
func adaptBlank(node *ast.Node, own, other operand) {
	if own.isBlank() && (other.isNumber() || other.kind == catalogue.Date) {
		ast.Patch(node, &ast.FloatNode{Value: math.NaN()})
	}
}
