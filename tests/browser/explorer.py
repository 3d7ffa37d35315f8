"""Finding one's way in a live explorer."""

import re

# What is wrong with how an explorer is laid out, in words.
FAULTS = """(view) => {
    const faults = [], outer = view.getBoundingClientRect();
    const within = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
    if (!within(outer, new DOMRect(0, 0, innerWidth, innerHeight))) faults.push("outside the window");
    for (const part of view.querySelectorAll(".lk-top button:not([hidden]), .lk-says, .lk-pictures, .lk-current > span")) {
        if (part.checkVisibility() && !within(part.getBoundingClientRect(), outer)) faults.push(`cut off: ${part.textContent}`);
    }
    const texts = document.createTreeWalker(view, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
        const holder = text.parentElement;
        if (!text.data.trim() || !holder.checkVisibility() || holder.closest("title, select, .lk-leaving")) continue;
        const size = parseFloat(getComputedStyle(holder).fontSize) * (holder.ownerSVGElement?.getScreenCTM().a ?? 1);
        if (size < 10.99) faults.push(`${size} px: ${text.data}`);
        for (const word of text.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map((line) => line.top)).size > 1) faults.push(`broken: ${word[0]}`);
        }
    }
    return faults;
}"""


def nodes(view, side="after", look=""):
    return view.locator(f".lk-{side} .lk-box{look}:not(.lk-end) .lk-title")


def level(view, name):
    return view.get_by_role("button", name=re.compile(f"^{name} "))
