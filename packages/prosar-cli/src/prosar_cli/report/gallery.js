// Turns the list of prototypes into tabs. Without it, every prototype is shown in turn.
const list = document.querySelector(".tabs");
const tabs = [...list.children];
const panelOf = (tab) => document.getElementById(tab.hash.slice(1));

function choose(chosen) {
  for (const tab of tabs) {
    tab.setAttribute("aria-selected", tab === chosen);
    tab.tabIndex = tab === chosen ? 0 : -1;
    panelOf(tab).hidden = tab !== chosen;
  }
}

// A panel's first chart is the prototype, and its second the nearest series.
function reveal(tab) {
  choose(tab);
  tab.focus();
  panelOf(tab).querySelector("figure + figure").scrollIntoView({ block: "nearest" });
}

list.setAttribute("role", "tablist");
for (const [place, tab] of tabs.entries()) {
  const panel = panelOf(tab);
  tab.setAttribute("role", "tab");
  tab.setAttribute("aria-controls", panel.id);
  panel.setAttribute("role", "tabpanel");
  panel.tabIndex = 0;
  tab.addEventListener("click", (event) => {
    event.preventDefault();
    reveal(tab);
  });
  tab.addEventListener("keydown", (event) => {
    const moves = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: -1, " ": place };
    if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    reveal(tabs.at(moves[event.key] % tabs.length));
  });
}
choose(tabs.find((tab) => tab.hash === location.hash) ?? tabs[0]);
