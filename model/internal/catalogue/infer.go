package catalogue

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

var (
	titleName = regexp.MustCompile(`^(item|product|movie|prod|display)?(title|name)$`)

	// These match a name's words, as wordsOf gives them.
	textName   = regexp.MustCompile(`\b(title|description|desc|summary|overview|plot|synopsis|abstract|headline|body|text)$`)
	tagsName   = regexp.MustCompile(`\b(tags|genres|categories|keywords|labels|topics|colou?rs|sizes|cast|actors|authors|ids)\b`)
	vectorName = regexp.MustCompile(`\b(emb|embeddings?|vec|vector)\b`)
	codeName   = regexp.MustCompile(`\b(id|code|no|zip|postcode|sku|ean|upc|gtin|isbn|category|type|class|group|brand|department)$`)
	dateName   = regexp.MustCompile(`\b(date|time|timestamp|ts|at|created|updated|modified|added|released|published)\b`)
	// Stock and offers change after training. Sales and ratings do too, and they would tell a network the future.
	changingName = regexp.MustCompile(`\b(stock|instock|inventory|quantity|qty|avail\w*|unavailable|soldout|status|active|inactive|enabled|disabled|visible|hidden|` +
		`published|listed|live|deleted|discontinued|sale|discount\w*|promo\w*|offer|clearance|sponsored|featured|new|boost|priority|margin|cost|` +
		`sales|sold|orders|purchases|views|clicks|likes|votes?|reviews?|popularity|bestseller|trending|rank|score|stars|(avg|average|mean|user) rating|ratings|rating (count|number))\b`)
	linkName = regexp.MustCompile(`\b(url|uri|link|href|slug|handle|image|img|thumbnail|photo|poster)s?\b`)
	link     = regexp.MustCompile(`(?i)^(\w+://|www\.|/)\S*$|^\S+\.(jpe?g|png|gif|webp|html?)$`)

	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	nonWord   = regexp.MustCompile(`[^\pL\d]+`)
)

// wordsOf turns inStock and IN_STOCK into "in stock".
func wordsOf(name string) string {
	return strings.TrimSpace(strings.ToLower(nonWord.ReplaceAllString(wordStart.ReplaceAllString(name, "$1 $2"), " ")))
}

// sampledRows bounds those whose words and repeats are counted.
const sampledRows = 20_000

// sample returns the rows that have a value, or evenly spaced ones among them.
func (a *Attribute) sample() (rows []int) {
	for row := range max(len(a.Cells), len(a.Lists), len(a.Vectors)) {
		if a.isList(row) || a.cell(row) != "" {
			rows = append(rows, row)
		}
	}
	step := len(rows)/sampledRows + 1
	for i := 0; i*step < len(rows); i++ {
		rows[i] = rows[i*step]
	}
	return rows[:(len(rows)+step-1)/step]
}

// fit counts the cells that parse accepts, and finds the first that it does not. It stops once most do not.
func (a *Attribute) fit(parse func(cell string) (float64, bool)) (fitting, misfits, firstMisfit int) {
	for row := range a.Cells {
		cell := a.cell(row)
		if isPlaceholder(cell) || isNaN(cell) {
			continue
		}
		if _, ok := parse(cell); ok {
			fitting++
		} else if misfits++; misfits == 1 {
			firstMisfit = row
		} else if misfits > fitting+100 {
			break
		}
	}
	return fitting, misfits, firstMisfit
}

func (a *Attribute) all(parse func(cell string) (float64, bool)) bool {
	fitting, misfits, _ := a.fit(parse)
	return fitting > 0 && misfits == 0
}

// kind infers a column's from its name and its values. The note, if any, is about one that is nearly all numbers.
func (a *Attribute) kind(place func(row int) string) (kind Kind, note string) {
	name, rows, decimalComma := wordsOf(a.Name), a.sample(), a.hasDecimalComma()
	switch {
	case len(rows) == 0:
		return Category, ""
	case a.holdsVectors(name, rows):
		return Vector, ""
	case titleName.MatchString(Key(a.Name)) || textName.MatchString(name):
		return Text, ""
	case len(a.Lists)+len(a.Vectors) > 0 && slices.ContainsFunc(rows, a.isList), tagsName.MatchString(name) && a.separator("") != "":
		return Tags, ""
	case !codeName.MatchString(name) && a.all(ParseBoolean):
		return Boolean, ""
	case a.all(ParseDate), dateName.MatchString(name) && a.all(parseMoment):
		return Date, ""
	case codeName.MatchString(name) && a.separator("") == "", slices.ContainsFunc(rows, func(row int) bool { return isCode(a.cell(row)) }) && a.separator("") == "" && a.wordsPerCell(rows) == 1:
		return Category, ""
	}
	fitting, misfits, first := a.fit(func(cell string) (float64, bool) { return parseNumber(cell, decimalComma) })
	if fitting > 0 && misfits == 0 {
		return Number, ""
	}
	kind = a.kindOfWords(name, rows)
	if fitting >= 2*misfits && misfits > 0 {
		note = fmt.Sprintf("the catalogue's column %q is read as %s and not as numbers, since it has %.40q at %s", a.Name, kind, a.cell(first), place(first))
	}
	return kind, note
}

// isCode finds digits that a number would not keep: those with a leading zero, or too many.
func isCode(cell string) bool {
	return len(cell) > 1 && (cell[0] == '0' || len(cell) > 15) && strings.Trim(cell, "0123456789") == ""
}

func (a *Attribute) holdsVectors(name string, rows []int) bool {
	lengths, common, fractions := map[int]int{}, 0, false
	for _, row := range rows {
		values, ok := a.vector(row)
		if !ok && !vectorName.MatchString(name) {
			return false
		}
		if lengths[len(values)]++; lengths[len(values)] > lengths[common] {
			common = len(values)
		}
		fractions = fractions || slices.ContainsFunc(values, func(v float32) bool { return float64(v) != math.Trunc(float64(v)) })
	}
	if vectorName.MatchString(name) {
		return common > 1
	}
	// Two numbers in a plain cell may be one with a comma or a space in it.
	return fractions && !tagsName.MatchString(name) && 2*lengths[common] > len(rows) && (common > 3 || common > 1 && slices.ContainsFunc(rows, func(row int) bool {
		return a.isList(row) || strings.HasPrefix(a.cell(row), "[")
	}))
}

func (a *Attribute) wordsPerCell(rows []int) float64 {
	words := 0
	for _, row := range rows {
		for range strings.FieldsSeq(a.cell(row)) {
			words++
		}
	}
	return float64(words) / float64(len(rows))
}

// kindOfWords tells tags, text and categories apart by their lengths and by what repeats.
func (a *Attribute) kindOfWords(name string, rows []int) Kind {
	separator, cells, parts, allParts, divided := a.separator(""), map[string]bool{}, map[string]bool{}, 0, 0
	for _, row := range rows {
		tags := a.tags(row, separator)
		for _, tag := range tags {
			parts[strings.TrimSpace(tag)] = true
		}
		if cells[a.cell(row)], allParts = true, allParts+len(tags); len(tags) > 1 {
			divided++
		}
	}
	words := a.wordsPerCell(rows)
	areShort := words*float64(len(rows)) <= 3*float64(allParts)
	switch {
	case tagsName.MatchString(name), areShort && divided > 0 && (len(parts) < len(cells) || separator == "|" && 10*divided >= len(rows)):
		return Tags
	case 2*len(cells) > len(rows) && words >= 3, words >= 8:
		return Text
	}
	return Category
}

// isWorthLearning leaves out what changes, links, and what is the same for all items or different for each.
func (c *Column) isWorthLearning() bool {
	name, filled := wordsOf(c.Name), c.Filled()
	switch {
	case filled == 0 || c.Kind == Date:
		return false
	case c.Kind == Vector:
		return true
	case changingName.MatchString(name), name == "rating" && c.Kind == Number, linkName.MatchString(name):
		return false
	case c.Kind == Text:
		return true
	case c.Kind == Number || c.Kind == Boolean:
		return slices.ContainsFunc(c.numbers, func(v float64) bool { return math.Float64bits(v) != math.Float64bits(c.numbers[0]) })
	case link.MatchString(c.Values[0]) && link.MatchString(c.Values[len(c.Values)-1]):
		return false
	}
	const fewRows = 20 // among which nothing need repeat
	isUnique := c.Kind == Category && filled > fewRows && 10*len(c.Values) > 9*filled
	return !isUnique && (len(c.Values) > 1 || filled < c.len())
}
