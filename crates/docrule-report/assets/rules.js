// Filters and sorts the rows of each rule set.

for (const ruleSet of document.querySelectorAll(".rule-set")) {
  const rows = [...ruleSet.querySelectorAll(".rule")];
  const [searchInput, directionSelect, orderSelect] = ruleSet.querySelectorAll(".filters > *");
  const updateRows = () => {
    for (const row of rows) {
      const matchesDirection = !directionSelect.value || row.dataset.direction === directionSelect.value;
      row.hidden = !matchesDirection || !matchesQuery(row.querySelector("code").textContent, searchInput.value);
    }
    const sortKey = orderSelect.value;
    rows.sort((first, second) => second.dataset[sortKey] - first.dataset[sortKey]);
    for (const row of rows) row.parentNode.append(row);
    const shownCount = rows.filter((row) => !row.hidden).length;
    ruleSet.querySelector(".shown-count").textContent = `${shownCount} of ${rows.length}`;
  };
  ruleSet.querySelector(".filters").oninput = updateRows;
  updateRows();
}
