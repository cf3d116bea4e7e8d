const byId = (id) => document.getElementById(id);
const changes = [...document.querySelectorAll(".change")].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
  clusters: element.dataset.clusters.split(" "),
  node: document.querySelector(`svg a[href="#${element.id}"]`),
}));

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const cluster = byId("cluster").value;
  const action = byId("action").value;
  let shown = 0;
  for (const { element, text, clusters, node } of changes) {
    const fits =
      words.every((word) => text.includes(word)) &&
      (!cluster || clusters.includes(cluster)) &&
      (!action || element.classList.contains(action));
    element.hidden = !fits;
    node?.classList.toggle("faded", !fits);
    if (fits && words.length) {
      element.open = true;
      const folded = element.querySelector(".relabelled");
      if (words.some((word) => folded?.textContent.toLowerCase().includes(word))) folded.open = true;
    }
    shown += fits;
  }
  byId("shown").textContent = `${shown} of ${changes.length}`;
}

function reveal(id) {
  const target = byId(id);
  if (!target?.matches(".change")) return;
  if (target.hidden) {
    for (const name of ["search", "cluster", "action"]) byId(name).value = "";
    filter();
  }
  target.open = true;
}

byId("theme").hidden = false;
byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};

if (changes.length) {
  byId("filters").hidden = false;
  byId("filters").oninput = filter;
  byId("fold").onclick = () => {
    const visible = changes.map(({ element }) => element).filter((element) => !element.hidden);
    const open = visible.some((element) => !element.open);
    for (const element of visible) element.open = open;
  };
  document.onclick = (event) => reveal(event.target.closest("a")?.getAttribute("href").slice(1));
  filter();
  reveal(location.hash.slice(1));
}
