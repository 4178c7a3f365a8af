package itemfeatures

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// longestText is how many bytes of a text are read.
const longestText = 8 << 10

// fold gives one spelling to texts that differ only in case, in width, in how they are composed or in the accents of Latin, Greek and Cyrillic letters.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	const firstAccent, lastAccent = 0x300, 0x36F
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if r >= firstAccent && r <= lastAccent {
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKD.String(text))))
}

// unspaced are the scripts in which spaces do not set words apart, or not from their endings.
var unspaced = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan}

func isUnspaced(r rune) bool { return r >= utf8.RuneSelf && (unicode.In(r, unspaced...) || r == 'ー') }

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r) }

// words yields a text's runs of letters and digits, folded. In a script without spaces it
// yields each pair of neighbouring characters instead, and each Han character or lone one.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for field := range strings.FieldsFuncSeq(fold(text[:min(len(text), longestText)]), func(r rune) bool { return !isInWord(r) }) {
			for field != "" {
				first, _ := utf8.DecodeRuneInString(field)
				paired := isUnspaced(first)
				end := strings.IndexFunc(field, func(r rune) bool { return isUnspaced(r) != paired })
				if end < 0 {
					end = len(field)
				}
				if paired && !pairs(field[:end], yield) || !paired && !yield(field[:end]) {
					return
				}
				field = field[end:]
			}
		}
	}
}

func pairs(run string, yield func(string) bool) bool {
	before := 0
	for at, r := range run {
		end := at + utf8.RuneLen(r)
		if at > 0 && !yield(run[before:end]) || (unicode.Is(unicode.Han, r) || end-at == len(run)) && !yield(run[at:end]) {
			return false
		}
		before = at
	}
	return true
}
