package cuda

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

// eachPTX gives the text of every PTX image as the driver gets it.
func eachPTX(t *testing.T, visit func(image, text string)) {
	files, _ := fs.Glob(images, target.PTX.File("*"))
	if len(files) == 0 {
		t.Fatal("there is no PTX")
	}
	for _, file := range files {
		image, _, _ := strings.Cut(path.Base(file), ".")
		content, err := readImage(image, target.PTX)
		if err != nil {
			t.Fatal(err)
		}
		text, terminated := bytes.CutSuffix(target.PTX.Loadable(content), []byte{0})
		if !terminated || !bytes.Contains(text, []byte("\n.version "+target.PTXVersion+"\n")) {
			t.Fatalf("%s is not a C string of PTX %s", image, target.PTXVersion)
		}
		visit(image, string(text))
	}
}

// oldWords are opcodes, qualifiers, directives and pragmas that PTX ISA 8.2 has for sm_80.
const oldWords = `
	abs activemask add addc and atom bar barrier bfe bfi bfind bra brev brx call clz cnot copysign cos cp cvt cvta div dp2a dp4a
	ex2 exit fence fma fns isspacep ld ldmatrix ldu lg2 lop3 mad mad24 madc match max mbarrier membar min mma mov movmatrix mul
	mul24 nanosleep neg not or popc prefetch prmt rcp red redux rem ret rsqrt sad selp set setp shf shfl shl shr sin slct sqrt st
	sub subc tanh testp trap vote xor

	b8 b16 b32 b64 s8 s16 s32 s64 u8 u16 u32 u64 f16 f16x2 bf16 bf16x2 tf32 f32 f64 pred v2 v4
	rn rna rz rm rp rni rzi rmi rpi ftz sat satfinite relu approx full lo hi wide cc NaN clamp wrap l r shiftamt pack
	eq ne lt le gt ge ls hs equ neu ltu leu gtu geu num nan finite infinite
	global shared shared::cta local const param to nc ca cg cs lu cv wb wt volatile weak relaxed acquire release acq_rel sc cta gpu gl sys
	L1 L2 L2::64B L2::128B L2::256B L2::cache_hint L1::no_allocate L1::evict_first L1::evict_last L2::evict_last L2::evict_normal
	sync aligned uni warp arrive noinc init inval test_wait parity async commit_group wait_group wait_all
	cas exch inc dec noftz all any ballot bfly idx up down
	m8n8 m16n8k8 m16n8k16 m16n8k32 x1 x2 x4 trans row col

	version target address_size visible extern entry func reg maxntid reqntid minnctapersm maxnreg pragma nounroll`

// newWords returns the words of a text's operations, directives and pragmas that are not among oldWords.
func newWords(text string) map[string]bool {
	heads := map[string]bool{}
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "//")
		for statement := range strings.SplitSeq(line, ";") {
			for field := range strings.FieldsSeq(strings.Replace(statement, `.pragma "`, ".pragma.", 1)) {
				if field = strings.Trim(field, `{}"`); field == "" || field[0] == '@' || strings.HasSuffix(field, ":") {
					continue // a brace, a predicate or a label
				}
				heads[field] = strings.Contains(field, ".") // others are operands on a line of their own
				break
			}
		}
	}
	old, found := strings.Fields(oldWords), map[string]bool{}
	for head, qualified := range heads {
		for word := range strings.SplitSeq(strings.TrimPrefix(head, "."), ".") {
			if qualified && !slices.Contains(old, word) {
				found[word] = true
			}
		}
	}
	return found
}

// The driver is told that the PTX is older than nvcc wrote, so it must really be. This needs no compiler.
func TestPTXHasOnlyWordsOfItsStatedVersion(t *testing.T) {
	found := newWords("\t.pragma \"used_bytes_mask 15\";\n\t{ @!%p1 ld.global.b128 q, [a]; add.f32x2 a, b, c; }\n\tadd.f32 a, b, c; // new.word")
	if len(found) != 3 || !found["used_bytes_mask"] || !found["b128"] || !found["f32x2"] {
		t.Fatalf("in a sample, the new words are %v", found)
	}
	eachPTX(t, func(image, text string) {
		for word := range newWords(text) {
			t.Errorf("%s uses %q: add it to oldWords if TestPTXAssemblesAtItsStatedVersion passes", image, word)
		}
	})
}

func TestPTXAssemblesAtItsStatedVersion(t *testing.T) {
	ptxas, err := exec.LookPath("ptxas")
	if err != nil {
		t.Skip("needs ptxas on the PATH")
	}
	source, entry := filepath.Join(t.TempDir(), "image.ptx"), regexp.MustCompile(`\.entry (\w+)`)
	eachPTX(t, func(image, text string) {
		if err := os.WriteFile(source, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		// ptxas checks the whole text against its version, even when it compiles only one kernel.
		command := exec.Command(ptxas, "-arch=sm_87", "-O0", "--entry", entry.FindStringSubmatch(text)[1], "-o", source+".cubin", source)
		if report, err := command.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", image, err, report)
		}
	})
}
