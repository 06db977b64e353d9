-- How a node's inventory is taken in.

SET LOCAL search_path = cuwarden;

CREATE OR REPLACE FUNCTION node_owner_stamps(_key bytea, _name text)
RETURNS TABLE (key text, stamp text) LANGUAGE sql STABLE AS $$
  SELECT key, stamp FROM owners
  WHERE node = (SELECT id FROM nodes WHERE store = sha256(_key) AND name = _name)
$$;

-- The arrays are the columns of the loads, and the first counts the owners from 1.
CREATE OR REPLACE FUNCTION node_add_inventory(_key bytea, _name text, _revision bigint, _given jsonb,
  _owners bigint[], _digests bytea[], _sources bigint[], _statuses text[],
  _firsts timestamptz[], _lasts timestamptz[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  _node bigint := begin_write(_key, _name, _revision);
  _now timestamptz := now();
  _ids bigint[];
  _is_new boolean[];
BEGIN
  WITH given AS (
    SELECT ordinality AS place, owner.*
    FROM jsonb_array_elements(_given->'owners') WITH ORDINALITY,
      jsonb_populate_record(NULL::owners, value) AS owner
  ), kept AS (
    INSERT INTO owners AS known
      (node, key, name, image, container, pod, job, "user", workload, slurm, forgotten, last_seen,
       oldest_load, stamp)
    SELECT _node, left(key, 24), left(name, 8192), left(image, 4096), left(container, 1000),
      left(pod, 1000), left(job, 1000), left("user", 1000), left(workload, 1000), left(slurm, 65536),
      plus(0, forgotten), least(last_seen, _now), least(oldest_load, _now), left(stamp, 64) FROM given
    ON CONFLICT (node, key) DO UPDATE SET workload = excluded.workload, slurm = excluded.slurm,
      forgotten = excluded.forgotten, last_seen = excluded.last_seen, stamp = excluded.stamp,
      oldest_load = least(known.oldest_load, excluded.oldest_load)
    RETURNING id, key
  )
  SELECT array_agg(kept.id ORDER BY place),
    array_agg((SELECT id FROM owners o WHERE o.id = kept.id) IS NULL ORDER BY place)
  INTO _ids, _is_new FROM given JOIN kept USING (key);

  INSERT INTO sources
  SELECT _ids[owner], id, left(path, 8192), left(provenance, 64), left(package, 1000), left(version, 1000)
  FROM jsonb_populate_recordset(NULL::sources, _given->'sources') ON CONFLICT DO NOTHING;

  -- A new owner's rows can meet no others, and a plain insert is much faster.
  IF true = ANY (_is_new) THEN
    INSERT INTO loads
    SELECT _ids[owner], source, least(first_seen, _now), least(last_seen, _now),
      substr(digest, 1, 32), left(status, 16)
    FROM (SELECT unnest(_owners) AS owner, unnest(_digests) AS digest, unnest(_sources) AS source,
      unnest(_statuses) AS status, unnest(_firsts) AS first_seen, unnest(_lasts) AS last_seen) AS t
    WHERE _is_new[owner];
  END IF;
  IF false = ANY (_is_new) THEN
    INSERT INTO loads AS known
    SELECT _ids[owner], source, least(first_seen, _now), least(last_seen, _now),
      substr(digest, 1, 32), left(status, 16)
    FROM unnest(_owners, _digests, _sources, _statuses, _firsts, _lasts)
      AS t (owner, digest, source, status, first_seen, last_seen)
    WHERE NOT _is_new[owner]
    ON CONFLICT (owner, digest) DO UPDATE SET source = excluded.source, status = excluded.status,
      first_seen = least(known.first_seen, excluded.first_seen),
      last_seen = greatest(known.last_seen, excluded.last_seen)
    WHERE (known.source, known.status) <> (excluded.source, excluded.status)
      OR excluded.first_seen < known.first_seen OR excluded.last_seen > known.last_seen;
  END IF;
  PERFORM note_days(_node, _given->'days');
  -- Last, as other nodes may have to wait for these rows.
  PERFORM note_modules(_digests, _firsts);
END $$;

CREATE OR REPLACE FUNCTION node_set_running(_key bytea, _name text, _revision bigint, _given jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE _node bigint := begin_write(_key, _name, _revision);
BEGIN
  DELETE FROM running WHERE node = _node;
  INSERT INTO running SELECT _node, left(owner_key, 24), pids[1:4096]
  FROM jsonb_populate_recordset(NULL::running, _given->'running');
END $$;
