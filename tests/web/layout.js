// What a reader could not read: text under 11 px, or past the page's edge, and a figure or a short word in two pieces.
() => {
  const faults = [];
  const page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) faults.push(`the page is ${page.scrollWidth} px wide`);
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()); ) {
    const holder = text.parentElement;
    const range = document.createRange();
    range.selectNode(text);
    const box = range.getBoundingClientRect();
    if (!text.data.trim() || !box.width) continue;
    const drawn = holder.getScreenCTM?.();
    const size = parseFloat(getComputedStyle(holder).fontSize) * (drawn ? Math.hypot(drawn.a, drawn.b) : 1);
    if (size < 11) faults.push(`${text.data} is ${size} px`);
    if (box.left < 0 || box.right > page.clientWidth + 1) faults.push(`${text.data} is cut off`);
    if (holder.closest("td span:not(.long)") && range.getClientRects().length > 1) faults.push(`${text.data} is broken`);
  }
  return faults;
}
