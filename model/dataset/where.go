package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model/dataset/internal/scan"
	"github.com/transducer/transducer/model/dataset/internal/timeparse"
)

// condition is one of Options.Where.
type condition struct {
	text, column, operator string

	values [][]byte // for = and !=
	bound  float64  // for the others: a number, or with a parser Unix microseconds
	times  *timeparse.Parser
}

var conditionParts = regexp.MustCompile(`^\s*(.+?)\s*(<=|>=|!=|<>|==|=|<|>)\s*(.*?)\s*$`)

func parseConditions(options Options) ([]condition, error) {
	var conditions []condition
	for _, text := range options.Where {
		c, err := parseCondition(text, options)
		if err != nil {
			return nil, fmt.Errorf("Options.Where %q: %w", text, err)
		}
		conditions = append(conditions, c)
	}
	return conditions, nil
}

var joinedConditions = regexp.MustCompile(`(?i)(\s(and|or)\s|&&|\|\|).*[<>=]`)

func parseCondition(text string, options Options) (c condition, err error) {
	parts := conditionParts.FindStringSubmatch(text)
	if parts == nil {
		return c, errors.New("it must be a column, one of = != < <= > >=, and a value, in quotes for the shell: 'Quantity>0'")
	}
	value, quoted := scan.Unquote(parts[3])
	if joinedConditions.MatchString(parts[3]) {
		return c, errors.New("give one Options.Where for each condition, and alternatives as event=view,cart")
	}
	c.text = text
	c.column, _ = scan.Unquote(parts[1])
	c.operator = cmp.Or(map[string]string{"==": "=", "<>": "!="}[parts[2]], parts[2])
	if c.operator == "=" || c.operator == "!=" {
		c.values = [][]byte{[]byte(value)}
		if !quoted {
			c.values = bytes.Split(c.values[0], []byte(","))
		}
		for i := range c.values {
			c.values[i] = withoutZeroFraction(scan.Trim(c.values[i]))
		}
		return c, nil
	}
	if bound, isNumber := parseNumber(value); isNumber {
		c.bound = bound
		return c, nil
	}
	moment, err := options.ParseTime(value)
	if err != nil {
		return c, fmt.Errorf("%s needs a number or a time: %w", c.operator, err)
	}
	c.bound = float64(moment.UnixMicro())
	c.times, err = options.timeParser()
	return c, err
}

// withoutZeroFraction makes 5.0 equal to 5, and leaves 05 and long ids as they are.
func withoutZeroFraction(text []byte) []byte {
	whole := bytes.TrimRight(text, "0")
	if n := len(whole); n >= 2 && n < len(text) && (whole[n-1] == '.' || whole[n-1] == ',' && len(text)-n != 3) && scan.IsDigit(whole[n-2]) {
		return whole[:n-1]
	}
	return text
}

func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && !math.IsNaN(number)
}

// holds tests a cell. An empty or null one is neither above nor below anything.
func (c *condition) holds(cell []byte) (bool, error) {
	if c.values != nil {
		cell = withoutZeroFraction(cell)
		for _, value := range c.values {
			if bytes.Equal(cell, value) {
				return c.operator == "=", nil
			}
		}
		return c.operator != "=", nil
	}
	if len(cell) == 0 || !scan.IsDigit(cell[0]) && slices.Contains(nullWords, string(cell)) {
		return false, nil
	}
	if c.times != nil {
		micros, err := c.times.ReadAlone(cell)
		return c.compare(float64(micros)), err
	}
	if number, isNumber := parseNumber(string(cell)); isNumber {
		return c.compare(number), nil
	}
	return c.holdsForSpelled(cell)
}

var (
	numberMarks = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "\u2212", "-", "$", "", "€", "", "£", "")
	// The two ways to write a number with a comma.
	commaGroups  = regexp.MustCompile(`^[-+]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?$`)
	commaDecimal = regexp.MustCompile(`^[-+]?(\d+|\d{1,3}(\.\d{3})+),\d+$`)
)

// holdsForSpelled takes numbers as spreadsheets show them. 1,250 has two
// readings, which is an error only if they fall on different sides.
func (c *condition) holdsForSpelled(cell []byte) (bool, error) {
	text := numberMarks.Replace(string(cell))
	var results []bool
	if commaGroups.MatchString(text) {
		number, _ := parseNumber(strings.ReplaceAll(text, ",", ""))
		results = append(results, c.compare(number))
	}
	if commaDecimal.MatchString(text) {
		number, _ := parseNumber(strings.NewReplacer(".", "", ",", ".").Replace(text))
		results = append(results, c.compare(number))
	}
	switch {
	case len(results) == 0:
		return false, fmt.Errorf("%s is not a number", scan.Excerpt(cell))
	case results[0] != results[len(results)-1]:
		return false, fmt.Errorf("the comma in %s could mark thousands or decimals; export the column as plain numbers", scan.Excerpt(cell))
	}
	return results[0], nil
}

func (c *condition) compare(value float64) bool {
	switch c.operator {
	case "<":
		return value < c.bound
	case "<=":
		return value <= c.bound
	case ">":
		return value > c.bound
	}
	return value >= c.bound
}
