-- All that a node can do. Its role has no right to any table, and each function works on the
-- records of the key that it is given. Each call is one transaction.
-- Rows that nodes share are locked in one order, so that no two calls wait for each other for good:
-- the node, the alert, and then the modules by digest.

SET LOCAL search_path = cuwarden;

CREATE OR REPLACE FUNCTION schema_version() RETURNS int LANGUAGE sql STABLE
AS 'SELECT version FROM settings';

-- No node can overflow a total that others add to.
CREATE OR REPLACE FUNCTION plus(total bigint, more numeric) RETURNS bigint LANGUAGE sql IMMUTABLE
AS 'SELECT least(total + greatest(more, 0), 1e18)::bigint';

CREATE OR REPLACE FUNCTION node_join(_key bytea, _name text,
  OUT revision bigint, OUT pruned_before timestamptz)
LANGUAGE plpgsql AS $$
BEGIN
  IF length(_key) < 32 THEN RAISE 'the key of a node has 32 bytes'; END IF;
  INSERT INTO nodes (store, name) VALUES (sha256(_key), _name) ON CONFLICT DO NOTHING;
  SELECT n.revision, s.pruned_before
  INTO revision, pruned_before
  FROM nodes n, settings s WHERE store = sha256(_key) AND name = _name;
END $$;

-- A sender sends only what it thinks is missing. After a failover, a restore or a second sender it
-- may be wrong, which shows in the count of its writes.
CREATE OR REPLACE FUNCTION begin_write(_key bytea, _name text, _revision bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE _node bigint;
BEGIN
  UPDATE nodes SET revision = revision + 1
  WHERE store = sha256(_key) AND name = _name AND revision = _revision RETURNING id INTO _node;
  IF NOT FOUND THEN
    RAISE serialization_failure USING MESSAGE = 'the sender is out of step with the database';
  END IF;
  RETURN _node;
END $$;

CREATE OR REPLACE FUNCTION node_alert_counts(_key bytea)
RETURNS TABLE (number bigint, started bigint, count bigint) LANGUAGE sql STABLE
AS 'SELECT number, started, count FROM node_alerts WHERE store = sha256(_key)';

CREATE OR REPLACE FUNCTION node_owner_stamps(_key bytea, _name text)
RETURNS TABLE (key text, stamp text) LANGUAGE sql STABLE AS $$
  SELECT key, stamp FROM owners
  WHERE node = (SELECT id FROM nodes WHERE store = sha256(_key) AND name = _name)
$$;

-- `status` is left out while it stays the same.
CREATE OR REPLACE FUNCTION node_heartbeat(_key bytea, _name text, _revision bigint, _beat jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  _node bigint := begin_write(_key, _name, _revision);
  _status text := left(_beat->>'status', 1 << 20);
  _hash bytea := sha256(convert_to(nullif(_status, ''), 'UTF8'));
BEGIN
  IF _hash IS NOT NULL THEN INSERT INTO statuses VALUES (_hash, _status) ON CONFLICT DO NOTHING; END IF;
  UPDATE nodes SET last_seen = now(), retired_at = NULL, login = session_user,
    has_agent = (_beat->'has_agent')::boolean,
    blindness = left(_beat->>'blindness', 2000),
    status = CASE WHEN _status IS NULL THEN status ELSE _hash END,
    dropped_alerts = plus(0, (_beat->'dropped_alerts')::numeric),
    inventory_losses = left(_beat->>'inventory_losses', 2000)
  WHERE id = _node;
END $$;

CREATE OR REPLACE FUNCTION note_modules(_digests bytea[], _times timestamptz[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO modules AS known
  SELECT * FROM (SELECT digest, min(at) AS at FROM unnest(_digests, _times) AS t (digest, at)
                 WHERE length(digest) = 32 GROUP BY digest) AS seen
  WHERE at < coalesce((SELECT first_seen FROM modules m WHERE m.digest = seen.digest), 'infinity')
  ORDER BY digest
  ON CONFLICT (digest) DO UPDATE SET first_seen = least(known.first_seen, excluded.first_seen);
END $$;

CREATE OR REPLACE FUNCTION note_days(_node bigint, _days jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO job_days AS known
  SELECT least(day, (now() AT TIME ZONE 'UTC')::date), _node, left(owner, 24), max(coverage)
  FROM jsonb_to_recordset(_days) AS t (day date, owner text, coverage coverage)
  WHERE day >= (SELECT (pruned_before AT TIME ZONE 'UTC')::date FROM settings) GROUP BY 1, 3
  ON CONFLICT (day, node, owner_key) DO UPDATE SET coverage = excluded.coverage
  WHERE excluded.coverage > known.coverage;
END $$;

-- Gives the fleet's alert for a node's, locked. All that makes its severity is part of the
-- likeness, so a node that comes first cannot play down the findings of others.
CREATE OR REPLACE FUNCTION alert_for(_alert jsonb) RETURNS alerts LANGUAGE plpgsql AS $$
DECLARE
  _likeness bytea := sha256(convert_to(jsonb_build_array(_alert->'likeness', _alert->'workload',
    _alert->'kind', _alert->'has_mining_traits', _alert->'is_low')::text, 'UTF8'));
  _found alerts;
BEGIN
  SELECT * INTO _found FROM alerts WHERE likeness = _likeness FOR NO KEY UPDATE;
  IF FOUND THEN RETURN _found; END IF;
  -- People type these numbers, so nodes that arrive together must not use one up each.
  PERFORM pg_advisory_xact_lock(hashtextextended(encode(_likeness, 'hex'), 0));
  SELECT * INTO _found FROM alerts WHERE likeness = _likeness FOR NO KEY UPDATE;
  IF FOUND THEN RETURN _found; END IF;
  INSERT INTO alerts (likeness, fingerprint, workload, kind, has_mining_traits, is_low, owner, reason,
    path, first_seen, last_seen, acknowledged_at, acknowledged_by, acknowledged_login, note)
  SELECT _likeness, left(fingerprint, 64), left(workload, 1000), left(kind, 64), has_mining_traits,
    is_low, left(owner, 4096), left(reason, 2000), left(path, 8192), least(first_seen, now()),
    least(last_seen, now()), acknowledged_at, left(coalesce(acknowledged_by, ''), 256),
    CASE WHEN acknowledged_at IS NULL THEN '' ELSE session_user END, left(coalesce(note, ''), 2000)
  FROM jsonb_populate_record(NULL::alerts, _alert - 'likeness')
  RETURNING * INTO _found;
  RETURN _found;
END $$;

-- Gives how many are new to the alert.
CREATE OR REPLACE FUNCTION add_alert_modules(_alert alerts, _own bigint, _modules jsonb)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE _added bigint;
BEGIN
  PERFORM note_modules(array_agg(decode(digest, 'hex')), array_agg(least("time", now())))
  FROM jsonb_to_recordset(_modules) AS t (digest text, "time" timestamptz);
  WITH given AS (
    SELECT decode(left(digest, 64), 'hex') AS digest, count, place, path, baseline, process, facts
    FROM ROWS FROM (jsonb_to_recordset(_modules)
      AS (digest text, count bigint, path text, baseline text, process text, facts text))
    WITH ORDINALITY AS t (digest, count, path, baseline, process, facts, place)
  ), grown AS (
    SELECT given.*, plus(0, given.count::numeric - coalesce(known.count, 0)) AS more
    FROM given LEFT JOIN node_alert_modules known ON node_alert = _own AND known.digest = given.digest
    WHERE given.count > coalesce(known.count, 0)
  ), own AS (
    INSERT INTO node_alert_modules SELECT _own, digest, count FROM grown
    ON CONFLICT (node_alert, digest) DO UPDATE SET count = excluded.count
  ), shared AS (
    INSERT INTO alert_modules AS known
    SELECT _alert.id, digest, _alert.module_count * 8192 + place, more, left(path, 8192),
      decode(left(baseline, 64), 'hex'), _own || ':' || left(process, 64), left(facts, 65536)
    FROM grown
    ON CONFLICT (alert, digest) DO UPDATE SET count = plus(known.count, excluded.count)
  )
  SELECT count(*) INTO _added FROM grown
  WHERE NOT EXISTS (SELECT FROM alert_modules m WHERE alert = _alert.id AND m.digest = grown.digest);
  RETURN _added;
END $$;

-- Its counts are totals. Its lists need hold only what has changed.
CREATE OR REPLACE FUNCTION node_add_alert(_key bytea, _name text, _revision bigint, _given jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  _node bigint := begin_write(_key, _name, _revision);
  _alert alerts := alert_for(_given - '{modules,processes,hosts,baselines,days}'::text[]);
  _new node_alerts := jsonb_populate_record(NULL::node_alerts, _given);
  _old node_alerts;
  _modules bigint;
  _processes bigint;
  _hosts bigint;
BEGIN
  _new.last_seen := least(_new.last_seen, now());
  INSERT INTO node_alerts (alert, node, store, number, started, is_blind_spot, last_seen)
  VALUES (_alert.id, _node, sha256(_key), _new.number, _new.started, _new.is_blind_spot, _new.last_seen)
  ON CONFLICT DO NOTHING;
  SELECT * INTO STRICT _old FROM node_alerts
  WHERE store = sha256(_key) AND number = _new.number AND started = _new.started AND alert = _alert.id;
  IF _new.count <= _old.count THEN RETURN; END IF;
  UPDATE node_alerts SET node = _node, last_seen = _new.last_seen, count = _new.count,
    denied = _new.denied, killed = _new.killed, unlisted = _new.unlisted WHERE id = _old.id;

  _modules := add_alert_modules(_alert, _old.id, _given->'modules');
  IF _modules > 0 THEN
    INSERT INTO alert_baselines
    SELECT _alert.id, decode(value->>'digest', 'hex'), ordinality, left(value->>'path', 8192)
    FROM jsonb_array_elements(_given->'baselines') WITH ORDINALITY LIMIT 64 ON CONFLICT DO NOTHING;
  END IF;
  INSERT INTO alert_processes
  SELECT _alert.id, _old.id || ':' || left(value->>'key', 64), _alert.process_count + ordinality,
    left(value->>'facts', 65536)
  FROM jsonb_array_elements(_given->'processes') WITH ORDINALITY ON CONFLICT DO NOTHING;
  GET DIAGNOSTICS _processes = ROW_COUNT;
  INSERT INTO alert_hosts SELECT _alert.id, left(value, 253)
  FROM jsonb_array_elements_text(_given->'hosts') ON CONFLICT DO NOTHING;
  GET DIAGNOSTICS _hosts = ROW_COUNT;
  PERFORM note_days(_node, _given->'days');

  UPDATE alerts SET count = plus(count, _new.count - _old.count),
    denied = plus(denied, _new.denied - _old.denied), killed = plus(killed, _new.killed - _old.killed),
    unlisted = plus(unlisted, _new.unlisted - _old.unlisted), module_count = module_count + _modules,
    process_count = process_count + _processes, host_count = host_count + _hosts,
    first_seen = least(first_seen, (_given->>'first_seen')::timestamptz),
    last_seen = greatest(last_seen, _new.last_seen),
    -- Findings open it again, unless they were acknowledged on their node.
    acknowledged_at = CASE WHEN _given ? 'acknowledged_at' THEN acknowledged_at END
  WHERE id = _alert.id;
END $$;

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
      (node, key, name, image, container, pod, job, "user", workload, slurm, forgotten, last_seen, stamp)
    SELECT _node, left(key, 24), left(name, 8192), left(image, 4096), left(container, 1000),
      left(pod, 1000), left(job, 1000), left("user", 1000), left(workload, 1000), left(slurm, 65536),
      plus(0, forgotten), least(last_seen, _now), left(stamp, 64) FROM given
    ON CONFLICT (node, key) DO UPDATE SET workload = excluded.workload, slurm = excluded.slurm,
      forgotten = excluded.forgotten, last_seen = excluded.last_seen, stamp = excluded.stamp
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

-- Null unless one of the store's own alerts has the module or the baseline.
CREATE OR REPLACE FUNCTION is_urgent_evidence(_store bytea, _digest bytea) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (
    SELECT bool_or(has_mining_traits OR kind IN ('modified', 'revoked')) FROM alerts
    WHERE id IN (SELECT alert FROM alert_modules WHERE digest = _digest
                 UNION ALL SELECT alert FROM alert_baselines WHERE digest = _digest)
      AND EXISTS (SELECT FROM node_alerts WHERE alert = alerts.id AND store = _store));
END $$;

-- Medium alerts leave a quarter of the quota to the others, and no node gets more than a quarter.
CREATE OR REPLACE FUNCTION has_room(_used_by_node bigint, _size bigint, _is_urgent boolean)
RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT _size <= 256 << 20
    AND evidence_bytes + _size <= evidence_quota * CASE WHEN _is_urgent THEN 1 ELSE 0.75 END
    AND _used_by_node + _size <= evidence_quota * CASE WHEN _is_urgent THEN 0.25 ELSE 0.1875 END
  FROM settings
$$;

-- For each that the node's alerts have: 'stored', 'wanted' or 'no room'. Urgent ones come first.
CREATE OR REPLACE FUNCTION node_offer_evidence(_key bytea, _name text, _digests bytea[], _sizes bigint[])
RETURNS TABLE (digest bytea, answer text) LANGUAGE sql STABLE AS $$
  SELECT digest, CASE WHEN (SELECT true FROM evidence e WHERE e.digest = t.digest) THEN 'stored'
    WHEN has_room(evidence_bytes, size, is_urgent) THEN 'wanted' ELSE 'no room' END
  FROM nodes, unnest(_digests, _sizes) AS t (digest, size), is_urgent_evidence(store, digest) AS is_urgent
  WHERE store = sha256(_key) AND name = _name AND is_urgent IS NOT NULL ORDER BY NOT is_urgent, size
$$;

-- Gives whether it is stored now.
CREATE OR REPLACE FUNCTION node_add_evidence(_key bytea, _name text, _revision bigint, _digest bytea,
  _bytes bytea) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  _node bigint := begin_write(_key, _name, _revision);
  _is_urgent boolean := is_urgent_evidence(sha256(_key), _digest);
  _size bigint := length(_bytes);
BEGIN
  IF _is_urgent IS NULL THEN RETURN false; END IF;
  -- The lock is for the quota.
  PERFORM FROM settings FOR NO KEY UPDATE;
  IF EXISTS (SELECT FROM evidence WHERE digest = _digest) THEN RETURN true; END IF;
  IF NOT has_room((SELECT evidence_bytes FROM nodes WHERE id = _node), _size, _is_urgent) THEN
    RETURN false;
  END IF;
  INSERT INTO evidence VALUES (_digest, _node, _size, _bytes);
  UPDATE settings SET evidence_bytes = evidence_bytes + _size;
  UPDATE nodes SET evidence_bytes = evidence_bytes + _size WHERE id = _node;
  RETURN true;
END $$;
