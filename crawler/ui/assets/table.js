// Filters, searches and sorts the table of URLs in a report. table.py does the same on the server.

const plain = (text) =>
  text
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
const wordsIn = (text) => text.match(/[\p{L}\p{N}_]+/gu) ?? [];

function decoded(text) {
  return text.replace(/(%[\da-f]{2})+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch {
      return escapes;
    }
  });
}

function isOfKind(row, kind) {
  return kind ? kind === "any" || kind === row.kind : row.kind !== "unfetched";
}

// 0 for the very page, then for a name that begins so, for whole words, and for the rest.
function distance(row, search) {
  const title = plain(row.title ?? "");
  const path = plain(row.path);
  const name = path.replace(/\/+$/, "").split("/").pop().split(".")[0];
  if ([title, path, name, plain(decoded(row.url)), row.kind].includes(search)) return 0;
  if (title.startsWith(search)) return 1;
  const own = wordsIn(`${title} ${path}`);
  return wordsIn(search).every((word) => own.includes(word)) ? 2 : 3;
}

function sortedBy(rows, sort) {
  const column = sort.replace(/^-/, "");
  const sign = sort.startsWith("-") ? -1 : 1;
  const key = (row) => row[column].toLowerCase?.() ?? row[column];
  const known = rows.filter((row) => column in row);
  known.sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
  return known.concat(rows.filter((row) => !(column in row)));
}

export class UrlTable {
  constructor(rows) {
    this.rows = rows;
    this.texts = new Map();
  }

  textOf(row) {
    if (!this.texts.has(row)) {
      const marks = row.kind === "broken" ? "broken" : "";
      this.texts.set(row, plain(`${decoded(row.url)} ${row.title ?? ""} ${marks}`));
    }
    return this.texts.get(row);
  }

  select({ kind = "", search = "", sort = "" }) {
    const wanted = plain(decoded(search.trim().split("#")[0] || search));
    const words = wanted.split(/\s+/).filter(Boolean);
    const rows = this.rows.filter(
      (row) => isOfKind(row, kind) && words.every((word) => this.textOf(row).includes(word)),
    );
    if (sort) return sortedBy(rows, sort);
    if (!words.length) return rows;
    const distances = new Map(rows.map((row) => [row, distance(row, wanted)]));
    return rows.sort(
      (a, b) => distances.get(a) - distances.get(b) || a.path.length - b.path.length,
    );
  }
}
