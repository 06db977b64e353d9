-- Which evidence the fleet takes from a node.

SET LOCAL search_path = cuwarden;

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
