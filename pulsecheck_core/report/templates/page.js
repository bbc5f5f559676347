// The navigation, tooltips that a tap opens, tables that fit a narrow screen, and links to adjacent dates.
(() => {
  const nav = document.querySelector("nav");
  const menu = nav.querySelector(".menu");
  menu.onclick = () => (menu.ariaExpanded = menu.ariaExpanded !== "true");
  nav.querySelector(".links").onclick = () => (menu.ariaExpanded = false);
  document.documentElement.style.scrollPaddingTop = `${nav.offsetHeight + 8}px`;

  const tooltip = document.body.appendChild(createElement("div", { role: "tooltip", hidden: true }));
  addEventListener("click", ({ target, pageX, pageY }) => {
    const text = !target.closest("a, button") && (target.closest("[title]")?.title ?? target.querySelector(":scope > title")?.textContent);
    tooltip.hidden = !text;
    if (!text) return;
    tooltip.textContent = text;
    tooltip.style.left = 0;
    const left = Math.min(pageX - tooltip.offsetWidth / 2, document.documentElement.clientWidth - tooltip.offsetWidth - 8);
    Object.assign(tooltip.style, { left: `${Math.max(left, 8)}px`, top: `${pageY + 14}px` });
  });

  // A table that does not fit its container becomes a list of rows, in which each cell has its column's name.
  const widths = new Map();
  function fitTable(container) {
    if (widths.get(container) === container.clientWidth) return;
    widths.set(container, container.clientWidth);
    container.classList.remove("stacked");
    const isCramped = (cell) => cell.textContent.length > 40 && cell.offsetWidth < 150;
    if (!container.clientWidth) return;
    if (container.scrollWidth <= container.clientWidth && ![...container.querySelectorAll("td")].some(isCramped)) return;
    container.classList.add("stacked");
    const headers = container.querySelectorAll("thead th");
    for (const cell of container.querySelectorAll("td")) cell.dataset.label = headers[cell.cellIndex].textContent.trim();
  }
  const containers = document.querySelectorAll(".scroll:not(.heat *)");
  const fitTables = () => containers.forEach(fitTable);
  fitTables();
  addEventListener("resize", fitTables);
  addEventListener("toggle", fitTables, true);

  // A scorecard is written before the next date exists, so the lake's dates are in a script that every flow updates.
  const { symbol, date, file } = pageData.day ?? {};
  if (!date || !location.pathname.includes(`/report/${date}/`)) return;
  window.showAdjacentDates = ({ dates, spans }) => {
    const own = (new Map(spans).get(symbol) ?? []).flatMap(([first, last]) => dates.slice(first, last + 1));
    const createLink = (rel, other, text) => (other ? [createElement("a", { rel, href: `../${other}/${file}` }, text)] : []);
    const [previous, next] = [own.findLast((other) => other < date), own.find((other) => other > date)];
    document.querySelector("header .related").prepend(
      ...createLink("prev", previous, `← previous date, ${previous}`),
      ...createLink("next", next, `next date, ${next} →`),
    );
  };
  document.head.append(createElement("script", { src: "../navigation/dates.js" }));
})();
