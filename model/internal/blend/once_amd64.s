//go:build !noasm

#include "go_asm.h"
#include "textflag.h"

// SUMS leaves in to the sums of the units from a byte offset on. It uses only SSE2, which every amd64 has.
#define SUMS(LOAD, offset, to) \
	LOAD  offset(DX), to; \
	LOAD  (onceWeights_byVisit+offset)(BX)(AX*4), X6; \
	ADDPS X6, to; \
	LOAD  (onceWeights_byDays+offset)(BX), X6; \
	MULPS X0, X6; \
	ADDPS X6, to; \
	LOAD  (onceWeights_byMonth+offset)(BX), X6; \
	MULPS X1, X6; \
	LOAD  (onceWeights_byRecent+offset)(BX), X7; \
	MULPS X2, X7; \
	ADDPS X7, X6; \
	ADDPS X6, to

// func onceTerms(terms []float32, items []onceItem, w *onceWeights, user *layer)
TEXT ·onceTerms(SB), NOSPLIT, $0-64
	MOVQ   terms_base+0(FP), DI
	MOVQ   items_base+24(FP), SI
	MOVQ   items_len+32(FP), CX
	MOVQ   w+48(FP), BX
	MOVQ   user+56(FP), DX
	MOVUPS onceWeights_output(BX), X8
	MOVUPS (onceWeights_output+16)(BX), X9
	JMP    test

item:
	MOVUPS (SI), X2
	PSHUFD $0x00, X2, X0
	PSHUFD $0x55, X2, X1
	PSHUFD $0xAA, X2, X2
	MOVL   onceItem_visit(SI), AX
	LEAQ   (AX)(AX*8), AX         // a layer has nine units
	SUMS(MOVUPS, 0, X3)
	SUMS(MOVUPS, 16, X4)
	SUMS(MOVSS, 32, X5)

	// ReLU clears what has a sign.
	MOVAPS X3, X6
	MOVAPS X4, X7
	PSRAL  $31, X6
	PSRAL  $31, X7
	ANDNPS X3, X6
	ANDNPS X4, X7
	MULPS  X8, X6
	MULPS  X9, X7

	// Neighbours are added first, and then the four pairs in the order of outputOf.
	MOVAPS X6, X3
	SHUFPS $0x88, X7, X3
	SHUFPS $0xDD, X7, X6
	ADDPS  X6, X3
	PSHUFD $0x55, X3, X4
	PSHUFD $0xAA, X3, X6
	PSHUFD $0xFF, X3, X7
	ADDSS  X3, X5
	ADDSS  X4, X5
	ADDSS  X7, X6
	ADDSS  X6, X5
	MOVSS  X5, (DI)
	ADDQ   $onceItem__size, SI
	ADDQ   $4, DI

test:
	DECQ CX
	JGE  item
	RET
