package scan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// arrayCall is how NumPy and PyTorch print a list, and listCall how Scala and R do.
	arrayCall = regexp.MustCompile(`(?s)^(?:np\.)?(?:array|tensor|list)\((\[.*\])(?:,\s*\w+=[^,]+)*\)$`)
	listCall  = regexp.MustCompile(`(?s)^(?:c|WrappedArray|ArraySeq|ArrayBuffer|List|Vector)(\(.*\))$`)
	// valueCall is one value with its type, such as np.int64(4) or Timestamp('2024-01-31', tz='UTC').
	valueCall  = regexp.MustCompile(`^((?:np|numpy|pd)\.\w+|Decimal|UUID|Timestamp|tensor)\((.*?)(?:, \w+=.*)?\)$`)
	recordCall = regexp.MustCompile(`^(Row|array|datetime\.\w+)\(`)
	numPyFloat = regexp.MustCompile(`^-?\d+\.$`)
)

// Brackets returns what lies inside a list as a program prints it, and its opening bracket, or 0 if the text is no such list.
func Brackets(text []byte) (inside []byte, opening byte) {
	n := len(text)
	if n < 2 {
		return text, 0
	}
	if pair := string([]byte{text[0], text[n-1]}); pair == "[]" || pair == "()" || pair == "{}" {
		return Trim(text[1 : n-1]), text[0]
	}
	if text[n-1] == ')' {
		for _, call := range []*regexp.Regexp{arrayCall, listCall} {
			if parts := call.FindSubmatch(text); parts != nil {
				inside, _ = Brackets(parts[1])
				return inside, '['
			}
		}
	}
	return text, 0
}

// SplitList appends the elements of 1,2,3 or 1 2 3, or of a list as Python, NumPy or a database prints it. A null is empty.
func SplitList(elements [][]byte, text []byte) ([][]byte, error) {
	from := len(elements)
	inside, opening := Brackets(text)
	switch i := bytes.IndexAny(text, ",;|\t"); {
	case opening == '{' && isRecord(inside):
		return nil, errRecords(text)
	case opening != 0:
		elements = splitPrinted(elements, inside)
	case bytes.HasPrefix(text, []byte("[")) && bytes.IndexByte(text, ']') < 0:
		return nil, errCutShort(text)
	case i >= 0:
		elements = slices.AppendSeq(elements, bytes.SplitSeq(bytes.TrimRight(text, ",;|\t "), text[i:i+1]))
	default:
		elements = slices.AppendSeq(elements, bytes.FieldsSeq(text))
	}
	for i := from; i < len(elements); i++ {
		switch element := Trim(elements[i]); {
		case string(element) == "..." || string(element) == "…":
			return nil, errCutShort(text)
		case opening == 0 || len(element) == 0:
			elements[i], _ = Unquote(element)
		case strings.IndexByte("[({", element[0]) >= 0 || element[len(element)-1] == ')' && recordCall.Match(element):
			return nil, errRecords(text)
		default:
			elements[i] = printedValue(element)
		}
	}
	return elements, nil
}

func errCutShort(list []byte) error {
	return fmt.Errorf("the list %s was cut short when it was printed; export it whole, as Parquet, JSON Lines or one row an event", Excerpt(list))
}

func errRecords(list []byte) error {
	return fmt.Errorf("%s holds records or further lists, not single values; export it as Parquet, JSON Lines or one row an event", Excerpt(list))
}

var recordKey = regexp.MustCompile(`^('[^']*'|"[^"]*"|\w+)\s*(: |=)|^"[^"]*":`)

func isRecord(inside []byte) bool { return recordKey.Match(inside) }

// splitPrinted splits at the first kind of mark that separates elements or, if there is none, at spaces, as NumPy prints.
func splitPrinted(elements [][]byte, text []byte) [][]byte {
	separators := " \t\n"
	if i := indexOutside(text, ",;|"); i < len(text) {
		separators = string(text[i])
	}
	for text = bytes.TrimRight(text, separators+" "); len(text) > 0; {
		end := indexOutside(text, separators)
		elements, text = append(elements, text[:end]), bytes.TrimLeft(text[min(end+1, len(text)):], " \t\n")
	}
	return elements
}

// indexOutside finds the first of the marks that is in no string and no call, or else the text's end.
func indexOutside(text []byte, marks string) int {
	depth, start := 0, 0
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case IsDigit(b):
		case depth == 0 && strings.IndexByte(marks, b) >= 0:
			return i
		case (b == '\'' || b == '"') && (i == start || i == start+1 && isStringPrefix(text[start])):
			for i++; i < len(text) && text[i] != b; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			start = i + 1 // SQL doubles a quote inside a string
		case b == '(':
			depth, start = depth+1, i+1
		case b == ')':
			depth = max(depth-1, 0)
		case b == ' ' || b == '\n':
			start = i + 1
		}
	}
	return len(text)
}

func isStringPrefix(b byte) bool { return b == 'u' || b == 'b' }

// printedValue takes off the type and the quotes that a program printed with a value.
func printedValue(element []byte) []byte {
	if element[len(element)-1] == ')' {
		if parts := valueCall.FindSubmatch(element); parts != nil {
			if element = parts[2]; bytes.Contains(parts[1], []byte("float")) {
				element = bytes.TrimSuffix(element, []byte(".0"))
			}
		}
	}
	if len(element) > 2 && isStringPrefix(element[0]) && element[1] == '\'' {
		element = element[1:]
	}
	if inside, quoted := Unquote(element); quoted {
		return Trim(unescape(inside, element[0]))
	}
	switch string(element) {
	case "None", "nan", "NaN", "NULL", "null", "<NA>", "NaT":
		return nil
	}
	if bytes.HasSuffix(element, []byte(".")) && numPyFloat.Match(element) {
		return element[:len(element)-1]
	}
	return element
}

func unescape(text []byte, quote byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 && bytes.IndexByte(text, quote) < 0 {
		return text
	}
	var decoded string
	if quote == '"' && json.Unmarshal(slices.Concat([]byte{'"'}, text, []byte{'"'}), &decoded) == nil {
		return []byte(decoded)
	}
	q := string(quote)
	return []byte(strings.NewReplacer(`\\`, `\`, `\`+q, q, q+q, q).Replace(string(text)))
}
