// What is wrong with the page as it is laid out now.
() => {
  const flaws = [], texts = [], width = document.documentElement.clientWidth;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const parent = node.parentElement, text = node.data.trim().slice(0, 40);
    if (!text || !parent.checkVisibility() || parent.closest("title")) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    const least = matchMedia("print").matches ? 9.5 : 12;
    if (parseFloat(getComputedStyle(parent).fontSize) < least) flaws.push(`too small: ${text}`);
    for (const box of range.getClientRects()) {
      if (box.left < -1 || box.right > width + 1) flaws.push(`cut: ${text}`);
      if (box.width > 1) texts.push({ text, box, node });
    }
  }
  texts.sort((a, b) => a.box.top - b.box.top);
  texts.forEach((a, index) => {
    for (let b, next = index + 1; (b = texts[next]) && b.box.top < a.box.bottom - 3; next++)
      if (a.node !== b.node && Math.min(a.box.right, b.box.right) - Math.max(a.box.left, b.box.left) > 1)
        flaws.push(`${a.text} is over ${b.text}`);
  });
  for (const table of document.querySelectorAll("figure table"))
    if (table.offsetWidth > table.closest("figure").offsetWidth + 1)
      flaws.push(`too wide: ${table.closest("figure").className}`);
  for (const link of document.querySelectorAll("a[href^='#']"))
    if (!document.getElementById(link.hash.slice(1))) flaws.push(`dead link: ${link.hash}`);
  if (document.documentElement.scrollWidth > width) flaws.push("the page scrolls sideways");
  return [...new Set(flaws)];
}
