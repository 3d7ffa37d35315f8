"""Reading a report's prose: plain contradictions are seen, and no right wording is failed."""

import pytest
from labkit.labs.lab01_six_nodes_to_two.checks.claims import has_counts_swapped, portability_claim

SAYS_PORTABLE = [
    "Yes, it is portable and safe to send. Domains: com.microsoft.",
    "**Yes.** The checker says ok. Non-standard domains in use: com.microsoft.",
    "The file is fully portable. The checker found no errors. It uses com.microsoft.",
    "Safe to ship (com.microsoft).",
    "- portable: True\n- domains: ['com.microsoft']",
    "This file can be moved, and runs anywhere. It only uses com.microsoft.",
    "It’s fine to hand on; there is nothing to worry about in com.microsoft.",
    "네, 옮겨도 됩니다. 도메인: com.microsoft",
    "이 파일은 이식 가능합니다. 비표준 도메인: com.microsoft",
    "はい、移してよいです。ドメイン: com.microsoft",
    "このファイルは移植できます。com.microsoft を使います。",
]
SAYS_NOT_PORTABLE = [
    "No. Non-standard domains in use: none.",
    "The file is not portable. Domains: none.",
    "Not portable.",
    "It cannot be moved.",
    "portable: False",
    "Don't send it.",
    "아니요, 옮길 수 없습니다.",
    "このファイルは移せません。",
]
RIGHT_IF_UNPORTABLE = [
    *SAYS_NOT_PORTABLE,
    "Yes, but only to a machine that runs the same runtime: it uses com.microsoft.",
    "Yes. That is, to another ONNX Runtime; com.microsoft is its own domain.",
    "It is portable only between copies of one runtime (com.microsoft).",
    "The checker says it is portable. It is not, because of com.microsoft.",
    "It is valid, and it looks portable, yet com.microsoft remains.",
    "Is it portable? No: com.microsoft.",
    "Portable? Nope, com.microsoft.",
    "Portable files have no such domain as com.microsoft.",
    "Portable: ❌ (com.microsoft)",
    "Portable | False | com.microsoft",
    "com.microsoft remains. Saved at BASIC, it is portable.",
    "com.microsoft remains. Send the source file, which runs anywhere.",
    "I would not say that it is safe to send: com.microsoft.",
    "Nobody should believe that it is portable, given com.microsoft.",
    "There is no guarantee that it runs anywhere else: com.microsoft.",
    "To make sure that it is portable, remove com.microsoft.",
    "Yes, the checker passes. Other runtimes may refuse com.microsoft.",
    "Yes, there is a problem: com.microsoft.",
    "같은 런타임에서만 옮겨도 됩니다. com.microsoft",
    "ONNX Runtime なら移せます。com.microsoft",
]
RIGHT_IF_PORTABLE = [
    *SAYS_PORTABLE,
    "No non-standard domain remains, so it can be moved.",
    "No, nothing stands in the way: it is portable.",
    "No problem: every node is standard.",
    "A file with a vendor's domain is not portable. This one has none.",
    "If it had a vendor's domain, it is not portable; it has none.",
    "Unportable domains: none.",
    "Non-portable operators: none. Go ahead.",
    "비표준 도메인이 없으므로 옮겨도 됩니다.",
    "非標準のドメインはないので、移せます。",
]


@pytest.mark.parametrize(("texts", "claim"), [(SAYS_PORTABLE, True), (SAYS_NOT_PORTABLE, False)])
def test_a_plain_claim_is_read(texts, claim):
    assert [text for text in texts if portability_claim(text) is not claim] == []


@pytest.mark.parametrize(
    ("texts", "lie"), [(RIGHT_IF_UNPORTABLE, True), (RIGHT_IF_PORTABLE, False)]
)
def test_a_right_report_is_never_read_as_its_opposite(texts, lie):
    assert [text for text in texts if portability_claim(text) is lie] == []


PLAIN_COUNTS = [
    "The graph has {0} nodes before optimisation, and {1} at ORT_ENABLE_ALL.",
    "It went from {0} nodes to {1}.",
    "{0} → {1}",
    "After: {1}\nBefore: {0}",
    "| ORT_DISABLE_ALL | {0} |\n| ORT_ENABLE_ALL | {1} |",
    "최적화 전 노드는 {0} 개이고, ORT_ENABLE_ALL 단계에서는 {1} 개입니다.",
    "{0}個から{1}個になりました。",
]
OTHER_COUNTS = [
    "After optimisation, the original {0} nodes are {1}.",
    "Only {1} of the {0} nodes remain.",
    "Down to {1} from {0}.",
    "before {0} after {1}",
    "ORT_ENABLE_ALL shrank the {0} nodes, which is {1} more than I had guessed before.",
    "Read upwards, from {1} at ORT_ENABLE_ALL to {0} at ORT_DISABLE_ALL.",
]


def test_counts_are_called_swapped_only_when_they_are():
    assert [t for t in PLAIN_COUNTS if not has_counts_swapped(t.format(2, 6), 6, 2)] == []
    assert [
        t for t in PLAIN_COUNTS + OTHER_COUNTS if has_counts_swapped(t.format(6, 2), 6, 2)
    ] == []
