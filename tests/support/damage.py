"""Ways to damage a store."""

from miopen import connect, make_store

PAGE = 512


def make_loose_store(path, kernels, codec="miopen"):
    """Its columns have no types and no constraints, so they keep any value as it is."""
    path.parent.mkdir(exist_ok=True)
    with connect(path, "rwc") as db:
        db.execute("PRAGMA synchronous=OFF")
        db.execute("CREATE TABLE kern_db(id INTEGER PRIMARY KEY, kernel_name, kernel_args,"
                   " kernel_blob, kernel_hash, uncompressed_size)")
    return make_store(path, kernels, codec)


def update(path, kernel, change, *values):
    with connect(path) as db:
        db.execute("PRAGMA synchronous=OFF")
        sql = f"UPDATE kern_db SET {change} WHERE kernel_args = ?"
        assert db.execute(sql, (*values, kernel.args)).rowcount == 1


def make_paged_store(path, kernels, codec):
    """With small pages, so that few rows make deep trees."""
    path.parent.mkdir(exist_ok=True)
    with connect(path, "rwc") as db:
        db.executescript(f"PRAGMA synchronous=OFF; PRAGMA page_size={PAGE}; VACUUM")
    return make_store(path, kernels, codec)


def spoil_page(path, tree, kind):
    """Overwrites a page in mid-tree. Returns its offset, and the positions of the rows under it."""
    with connect(path) as db:
        pages = db.execute("SELECT path, pagetype, pageno, ncell FROM dbstat WHERE name = ?"
                           " ORDER BY path", (tree,)).fetchall()
    fitting = [page for page in pages if page[1] == kind and page[0] != "/"]
    place, _, number, _ = fitting[(len(fitting) - 1) // 2]
    cells = [f"{at}{n:03x}+" for at, sort, _, size in pages if sort == "leaf" for n in range(size)]
    under = [n for n, at in enumerate(cells) if at.startswith(place) or place.startswith(at)]
    with open(path, "r+b") as file:
        offset = file.seek((number - 1) * PAGE)
        file.write(b"\xee" * PAGE)
    return offset, under if tree == "kern_db" else []
