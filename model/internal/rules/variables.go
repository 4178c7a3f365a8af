package rules

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/transducer/transducer/model/internal/catalogue"
)

// operand is what is known of a node's value before it runs.
type operand struct {
	kind   catalogue.Kind    // empty for a condition, or for anything else that no column holds
	column *catalogue.Column // if the node is one
	size   float64           // the mean bytes of a text, or elements of a list
	isList bool
}

func (o operand) isText() bool { return o.kind == catalogue.Text || o.kind == catalogue.Category }

func (o operand) isNumber() bool { return o.kind == catalogue.Number || o.kind == catalogue.Boolean }

// isBlank finds a column that no item has. Its kind is only a guess.
func (o operand) isBlank() bool { return o.kind == catalogue.Category && len(o.column.Values) == 0 }

var notInIdentifiers = regexp.MustCompile(`^\d|[^\pL\d_.]+`)

// identifierOf spells a column's name as an expression can.
func identifierOf(name string) string {
	return notInIdentifiers.ReplaceAllStringFunc(name, func(match string) string {
		if match[0] >= '0' && match[0] <= '9' {
			return "_" + match
		}
		return "_"
	})
}

// pathOf returns the name that a node such as size.width spells.
func pathOf(node ast.Node) (path string, ok bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value, true
	case *ast.MemberNode:
		if property, isName := n.Property.(*ast.StringNode); isName {
			path, ok = pathOf(n.Node)
			return path + "." + property.Value, ok
		}
	}
	return "", false
}

// bind replaces a node with a variable that reads a column. One aspect of a column always has one name.
func (t *test) bind(node *ast.Node, c *catalogue.Column, aspect string, value variable) {
	name := fmt.Sprint("column ", slices.Index(t.table.All(), c), aspect)
	t.variables[name], t.columns[c], t.cost = value, true, t.cost+2
	ast.Patch(node, &ast.IdentifierNode{Value: name})
}

// column binds a name. A missing value is NaN, an empty text or an empty list.
func (t *test) column(node *ast.Node, name string) (operand, error) {
	c := t.table.Column(name)
	if c == nil {
		if !slices.Contains([]string{"id", "item", "itemid"}, catalogue.Key(name)) {
			return operand{}, errorAt(*node, "there is no column %.80q", name)
		}
		id := func(item int) string { return t.ids[item] }
		t.bind(node, nil, "", func(item int) any { return id(item) })
		return operand{kind: catalogue.Text, size: t.meanOf(func(item int) int { return len(id(item)) })}, nil
	}
	o := operand{kind: c.Kind, column: c}
	switch c.Kind {
	case catalogue.Category, catalogue.Text:
		o.size = t.meanOf(func(item int) int { return len(c.Text(item)) })
		t.bind(node, c, "", func(item int) any { return c.Text(item) })
	case catalogue.Tags:
		o.isList, o.size = true, t.meanOf(func(item int) int { return len(c.Codes(item)) })
		t.bind(node, c, "", func(item int) any {
			tags := make([]string, len(c.Codes(item)))
			for i, code := range c.Codes(item) {
				tags[i] = c.Values[code]
			}
			return tags
		})
	case catalogue.Vector:
		o.isList, o.size = true, float64(c.Dim)
		t.bind(node, c, "", func(item int) any { return c.Vector(item) })
	default:
		t.bind(node, c, "", func(item int) any { return c.Number(item) })
	}
	return o, nil
}

// meanOf estimates a size from evenly spaced items.
func (t *test) meanOf(size func(item int) int) float64 {
	const samples = 256
	sum := 0
	for i := range samples {
		sum += size(i * len(t.ids) / samples)
	}
	return float64(sum) / samples
}

// presence is a node that tells whether an item has a value in a column.
func (t *test) presence(at ast.Node, c *catalogue.Column) ast.Node {
	t.bind(&at, c, " is there", func(item int) any { return c.Has(item) })
	return at
}

// element binds one number of a vector, as in embedding[0].
func (t *test) element(node *ast.Node, n *ast.MemberNode) (operand, error) {
	name, _ := pathOf(n.Node)
	c := t.table.Column(name)
	index, isLiteral := n.Property.(*ast.IntegerNode)
	if c == nil || c.Kind != catalogue.Vector || !isLiteral || index.Value >= c.Dim {
		return operand{}, errorAt(n, "only a vector can be indexed, by a number below its length")
	}
	t.bind(node, c, fmt.Sprint(" at ", index.Value), func(item int) any {
		if !c.Has(item) {
			return math.NaN()
		}
		return float64(c.Vector(item)[index.Value])
	})
	return operand{kind: catalogue.Number}, nil
}
