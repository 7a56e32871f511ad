"""What must hold after any test, and what must hold once a cluster has had time to heal."""

from namenode.metadata.database import DRAFTS, GARBAGE, KEPT, TRASH

BROKEN = {
    "an inode has no parent": """
        SELECT id FROM inodes WHERE parent AND parent NOT IN
            (SELECT id FROM inodes WHERE is_folder)""",
    "an extent has no file or no chunk": """
        SELECT chunk FROM extents WHERE inode NOT IN (SELECT id FROM inodes WHERE NOT is_folder)
            OR chunk NOT IN (SELECT id FROM chunks)""",
    "a chunk is in no file": "SELECT id FROM chunks WHERE id NOT IN (SELECT chunk FROM extents)",
    "a chunk's id was never issued": """
        SELECT id FROM chunks WHERE NOT EXISTS
            (SELECT 1 FROM issued_ids WHERE id BETWEEN first AND last)""",
    "a file is not the sum of its sealed chunks": f"""
        SELECT id FROM inodes WHERE NOT is_folder AND parent NOT IN ({DRAFTS}, {GARBAGE}, {KEPT})
            AND size != (SELECT total(chunks.size) FROM extents JOIN chunks ON chunks.id = chunk
                         WHERE inode = inodes.id AND start >= 0 AND pipeline IS NULL)""",
    "drafts and writes differ": f"""
        SELECT id FROM inodes WHERE (parent = {DRAFTS}) != (id IN (SELECT draft FROM writes))""",
    "the trash and its entries differ": f"""
        SELECT id FROM inodes WHERE (parent = {TRASH}) != (id IN (SELECT inode FROM trash))""",
    "versions and their keepers differ": f"""
        SELECT id FROM inodes WHERE (parent = {KEPT}) != (id IN (SELECT keeper FROM versions))""",
    "the usage is not the sum of the inodes": """
        WITH sums AS (SELECT quota, uid, sum(size * replication), count(*) FROM inodes
                      WHERE quota OR uid GROUP BY quota, uid)
        SELECT * FROM (SELECT * FROM sums EXCEPT SELECT * FROM usage)
        UNION ALL SELECT * FROM (SELECT * FROM usage EXCEPT SELECT * FROM sums)""",
    "an inode is not marked with the nearest quota": f"""
        SELECT child.id FROM inodes child JOIN inodes parent ON child.parent = parent.id
        LEFT JOIN quotas ON folder = child.id
        WHERE parent.id NOT IN ({DRAFTS}, {TRASH}, {GARBAGE}, {KEPT})
        AND child.name NOT LIKE 'input-%'
        AND (coalesce(enclosing, child.quota) != parent.quota OR folder != child.quota)""",
}


def check_metadata(cluster):
    for fault, query in BROKEN.items():
        assert not cluster.db.execute(query).fetchall(), fault
    (writes,) = cluster.db.execute("SELECT count(*) FROM writes").fetchone()
    report = cluster.report()
    assert report.open_writes == writes, "the leases in memory differ from the writes on disk"
    assert report.chunks == cluster.db.execute("SELECT count(*) FROM chunks").get
    in_memory = {(node.name, node.service, node.liveness == "dead") for node in report.nodes}
    assert in_memory == set(cluster.db.execute("SELECT name, service, dead FROM nodes"))


def check_healed(cluster):
    """Each chunk has just the copies that it asks for, on two racks, and nothing else is stored."""
    nodes = [node for node in cluster.nodes.values() if not node.silent]
    wanted = cluster.wanted_copies()
    for node in nodes:
        assert not node.disk.files.keys() - wanted.keys(), f"{node.name} has leaked replicas"
    for replica, copies in wanted.items():
        holders = [node for node in nodes if replica in node.disk.files]
        assert len(holders) == min(copies, len(nodes)), (replica, [n.name for n in holders])
        assert all(node.has_sound(replica) for node in holders), replica
        racks_wanted = min(2, copies, len({node.rack for node in nodes}))
        assert len({node.rack for node in holders}) >= racks_wanted, replica
    report = cluster.report()
    assert report.safe_mode is None
    assert (report.missing_chunks, report.chunks_to_repair, report.pending_orders) == (0, 0, 0)
