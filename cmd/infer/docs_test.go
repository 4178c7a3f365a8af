package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/transducer/transducer/internal/testkit"
)

var (
	fencedCode   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode   = regexp.MustCompile("`[^`]+`")
	linkTarget   = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	headingText  = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)
	quotedWord   = regexp.MustCompile(`'[^'\n]*'|"[^"\n]*"`)
	// A command line ends at a pipe, a list, a comment or the end of its code.
	commandLine = regexp.MustCompile("\\binfer +([^|;&#`\n]+)")
	flagName    = regexp.MustCompile(`(?:^|\s)--([\w-]+)`)
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"../../*.md", "../../docs/*.md"} {
		paths := testkit.Must(filepath.Glob(pattern))(t)
		if len(paths) == 0 {
			t.Fatalf("there is no page at %s", pattern)
		}
		for _, path := range paths {
			pages[path] = readFile(t, path)
		}
	}
	return pages
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range headingText.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func brokenLinks(t *testing.T, path, page string) (broken []string) {
	prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(page, ""), "")
	for _, link := range linkTarget.FindAllStringSubmatch(prose, -1) {
		if strings.Contains(link[1], "://") {
			continue
		}
		name, anchor, hasAnchor := strings.Cut(link[1], "#")
		target := filepath.Join(filepath.Dir(path), name)
		_, err := os.Stat(target)
		linked := page
		if err == nil && hasAnchor && name != "" {
			linked = readFile(t, target)
		}
		if err != nil || hasAnchor && !slices.Contains(anchorsOf(linked), anchor) {
			broken = append(broken, link[1])
		}
	}
	return broken
}

// unknownFlags lists the flags in a page's command lines that their command lacks.
func unknownFlags(page string) (unknown []string) {
	app := kong.Must(&commands{}, serveDefaults).Model
	code := slices.Concat(fencedCode.FindAllString(page, -1), inlineCode.FindAllString(fencedCode.ReplaceAllString(page, ""), -1))
	text := quotedWord.ReplaceAllString(strings.ReplaceAll(strings.Join(code, "\n"), "\\\n", " "), "WORD")
	for _, line := range commandLine.FindAllStringSubmatch(text, -1) {
		name, _, _ := strings.Cut(line[1], " ")
		flags := app.Flags
		if i := slices.IndexFunc(app.Children, func(command *kong.Node) bool { return command.Name == name }); i >= 0 {
			flags = slices.Concat(flags, app.Children[i].Flags)
		}
		for _, given := range flagName.FindAllStringSubmatch(line[1], -1) {
			if !slices.ContainsFunc(flags, func(flag *kong.Flag) bool {
				return flag.Name == given[1] || flag.Tag.Negatable != "" && "no-"+flag.Name == given[1]
			}) {
				unknown = append(unknown, name+" --"+given[1])
			}
		}
	}
	return unknown
}

func TestDocsLinksResolve(t *testing.T) {
	for path, page := range manual(t) {
		for _, link := range brokenLinks(t, path, page) {
			t.Errorf("%s links to %s, which does not exist", path, link)
		}
	}
}

func TestDocsShowOnlyFlagsThatExist(t *testing.T) {
	for path, page := range manual(t) {
		for _, flag := range unknownFlags(page) {
			t.Errorf("%s shows infer %s, which does not exist", path, flag)
		}
	}
}

func TestDocsChecksFindFaults(t *testing.T) {
	const page = "# It's `here`\n[a](#its-here) [b](#comment) [c](absent.md) [d](commands.md#demo) [e](commands.md#absent) `f[i](x)`\n" +
		"`infer eval --json --top 3`\n```sh\n# comment\ninfer train --where 'a|b' \\\n  --absent x | jq --raw-output\n```\n"
	if got, want := brokenLinks(t, "../../docs/page.md", page), []string{"#comment", "absent.md", "commands.md#absent"}; !slices.Equal(got, want) {
		t.Errorf("the broken links are %q, want %q", got, want)
	}
	if got, want := unknownFlags(page), []string{"train --absent", "eval --top"}; !slices.Equal(got, want) {
		t.Errorf("the unknown flags are %q, want %q", got, want)
	}
}
