-- How a node's alerts add up to the fleet's.

SET LOCAL search_path = cuwarden;

CREATE OR REPLACE FUNCTION node_alert_counts(_key bytea, _name text)
RETURNS TABLE (number bigint, started bigint, count bigint, changed bigint) LANGUAGE sql STABLE AS $$
  SELECT number, started, count, changed FROM node_alerts WHERE store = sha256(_key)
    AND branch IN (0, (SELECT id FROM nodes WHERE store = sha256(_key) AND name = _name))
$$;

-- Gives the fleet's alert for a node's, locked: the one that has it already, the one with its
-- fingerprint, or one of its owner that has one of its modules. All that makes a severity must be
-- the same, so a node that comes first cannot play down the findings of others.
CREATE OR REPLACE FUNCTION alert_for(_store bytea, _given jsonb) RETURNS alerts LANGUAGE plpgsql AS $$
DECLARE
  _new alerts := jsonb_populate_record(NULL::alerts, _given - 'likeness');
  _sort text := jsonb_build_array(_new.workload, _new.kind, _new.has_mining_traits, _new.is_low);
  _likeness bytea := sha256(convert_to(_sort || (_given->>'likeness'), 'UTF8'));
  _found alerts;
BEGIN
  SELECT * INTO _found FROM alerts WHERE id = (
    SELECT min(alert) FROM node_alerts WHERE store = _store AND number = (_given->'number')::bigint
      AND started = (_given->'started')::bigint) FOR NO KEY UPDATE;
  IF FOUND THEN RETURN _found; END IF;
  SELECT * INTO _found FROM alerts WHERE likeness = _likeness FOR NO KEY UPDATE;
  IF FOUND THEN RETURN _found; END IF;
  -- Nodes that arrive together must find each other's alert.
  PERFORM pg_advisory_xact_lock(hashtextextended(_sort, 0));
  SELECT * INTO _found FROM alerts WHERE likeness = _likeness FOR NO KEY UPDATE;
  IF FOUND THEN RETURN _found; END IF;
  IF NOT _new.is_low THEN
    SELECT * INTO _found FROM alerts WHERE id IN (
      SELECT alert FROM alert_modules WHERE digest <> '' AND digest = ANY (ARRAY(
        SELECT decode(value->>'digest', 'hex') FROM jsonb_array_elements(_given->'modules'))))
      AND (owner, workload, kind, has_mining_traits, is_low)
        = (_new.owner, _new.workload, _new.kind, _new.has_mining_traits, false)
    ORDER BY id LIMIT 1 FOR NO KEY UPDATE;
    IF FOUND THEN RETURN _found; END IF;
  END IF;
  INSERT INTO alerts (likeness, fingerprint, workload, kind, has_mining_traits, is_low, owner, reason,
    path, first_seen, last_seen, acknowledged_at, acknowledged_by, note)
  VALUES (_likeness, left(_new.fingerprint, 64), left(_new.workload, 1000), left(_new.kind, 64),
    _new.has_mining_traits, _new.is_low, left(_new.owner, 4096), left(_new.reason, 2000),
    left(_new.path, 8192), least(_new.first_seen, now()), least(_new.last_seen, now()),
    _new.acknowledged_at, left(coalesce(_new.acknowledged_by, ''), 256),
    left(coalesce(_new.note, ''), 2000))
  RETURNING * INTO _found;
  RETURN _found;
END $$;

-- What has been counted of a node's alert so far. A node that was renamed takes over its earlier
-- row. A copy that has gone its own way gets a new one, as to count too much hides nothing.
CREATE OR REPLACE FUNCTION counted_so_far(_new node_alerts) RETURNS node_alerts LANGUAGE plpgsql AS $$
DECLARE _old node_alerts;
BEGIN
  SELECT * INTO _old FROM node_alerts
  WHERE (store, number, started) = (_new.store, _new.number, _new.started) AND (branch = _new.branch
    OR (count, changed) = (_new.count, _new.changed) OR count < _new.count AND changed <= _new.changed)
  ORDER BY branch = _new.branch DESC, count DESC LIMIT 1;
  IF NOT FOUND THEN
    INSERT INTO node_alerts (alert, node, store, number, branch, started)
    VALUES (_new.alert, _new.node, _new.store, _new.number, _new.branch, _new.started)
    RETURNING * INTO _old;
  ELSIF _old.branch <> _new.branch THEN
    UPDATE node_alerts SET branch = _new.branch WHERE id = _old.id;
  END IF;
  RETURN _old;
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
  _alert alerts := alert_for(sha256(_key), _given);
  _new node_alerts := jsonb_populate_record(NULL::node_alerts, _given);
  _old node_alerts;
  _modules bigint;
  _processes bigint;
  _hosts bigint;
BEGIN
  _new.alert := _alert.id;
  _new.node := _node;
  _new.store := sha256(_key);
  _new.branch := CASE WHEN (_given->'has_agent')::boolean THEN _node ELSE 0 END;
  _new.last_seen := least(_new.last_seen, now());
  IF _new.count < 1 THEN RAISE 'an alert has at least one finding'; END IF;
  _old := counted_so_far(_new);
  -- A later finding with no higher count comes from a store that was put back to an earlier state.
  IF _new.count <= _old.count AND _new.changed <= _old.changed THEN RETURN; END IF;
  UPDATE node_alerts SET node = _node, changed = _new.changed, last_seen = _new.last_seen,
    received_at = now(), is_blind_spot = _new.is_blind_spot, count = _new.count,
    denied = _new.denied, killed = _new.killed, unlisted = _new.unlisted WHERE id = _old.id;

  _modules := add_alert_modules(_alert, _old.id, _given->'modules');
  IF _modules > 0 THEN
    INSERT INTO alert_baselines
    SELECT _alert.id, decode(value->>'digest', 'hex'), ordinality, left(value->>'path', 8192)
    FROM jsonb_array_elements(_given->'baselines') WITH ORDINALITY LIMIT 64 ON CONFLICT DO NOTHING;
  END IF;
  INSERT INTO alert_processes
  SELECT _alert.id, _old.id || ':' || left(value->>'key', 64), _old.id,
    _alert.process_count + ordinality, left(value->>'facts', 65536)
  FROM jsonb_array_elements(_given->'processes') WITH ORDINALITY ON CONFLICT DO NOTHING;
  GET DIAGNOSTICS _processes = ROW_COUNT;
  UPDATE alert_hosts SET last_seen = greatest(last_seen, _new.last_seen) WHERE alert = _alert.id
    AND name = ANY (ARRAY(SELECT jsonb_array_elements_text(_given->'hosts')));
  INSERT INTO alert_hosts SELECT _alert.id, left(value, 253), _new.last_seen
  FROM jsonb_array_elements_text(_given->'hosts') ON CONFLICT DO NOTHING;
  GET DIAGNOSTICS _hosts = ROW_COUNT;
  PERFORM note_days(_node, _given->'days');

  UPDATE alerts SET count = plus(count, greatest(_new.count - _old.count, 1)),
    denied = plus(denied, _new.denied - _old.denied), killed = plus(killed, _new.killed - _old.killed),
    unlisted = plus(unlisted, _new.unlisted - _old.unlisted), module_count = module_count + _modules,
    process_count = process_count + _processes, host_count = host_count + _hosts,
    first_seen = least(first_seen, (_given->>'first_seen')::timestamptz),
    last_seen = greatest(last_seen, _new.last_seen),
    -- Findings open it again, unless they were acknowledged on their node.
    acknowledged_at = CASE WHEN _given ? 'acknowledged_at' THEN acknowledged_at END
  WHERE id = _alert.id;
END $$;
