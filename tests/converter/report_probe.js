// Runs after the report has drawn itself, and replaces the page with what it found there, as JSON.
const all = (selector) => [...document.querySelectorAll(selector)];
const column = all("#layers th").findIndex((head) => head.textContent === "Own");

function sortByOwnError() {
  all("#layers th button")[column].click();
  return all("#layers tbody tr").map((row) => parseFloat(row.cells[column].textContent));
}

const findings = () => ({
  first: all("section")[0].textContent,
  task: all("#task")[0].textContent,
  images: all("img").length,
  drawn: all("#thumbnails img").filter((image) => image.naturalWidth > 0).length,
  names: all("#layers td:nth-child(2)")[0].textContent,
  bars: all("#errors rect").length,
  histograms: all("#layers svg").length,
  map: all(".map i").length,
  ascending: sortByOwnError(),
  descending: sortByOwnError(),
});

// By then the pictures have been decoded.
window.onload = () => { document.documentElement.textContent = JSON.stringify(findings()); };
