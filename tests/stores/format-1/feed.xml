<?xml version="1.0" encoding="utf-8"?>
<!-- generation 15 -->
<feed xmlns="http://www.w3.org/2005/Atom">
<id>urn:nightwheel:6ff4227dd1a8</id>
<title>Format 1</title>
<author><name>Format 1</name></author>
<updated>2026-12-25T13:52:45.342Z</updated>
<link href="index.html"/>
<entry>
<id>urn:nightwheel:6ff4227dd1a8:2026-06-04</id>
<title>2026-06-04: failed</title>
<updated>2026-12-25T13:52:45.290Z</updated>
<link href="nights/2026-06-04/index.html"/>
<summary>2 files; 1 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:6ff4227dd1a8:2026-06-03</id>
<title>2026-06-03: failed</title>
<updated>2026-12-25T13:52:45.132Z</updated>
<link href="nights/2026-06-03/index.html"/>
<summary>2 files; 1 of 2 jobs failed.</summary>
</entry>
<entry>
<id>urn:nightwheel:6ff4227dd1a8:2026-06-02</id>
<title>2026-06-02: failed</title>
<updated>2026-12-25T13:52:45.033Z</updated>
<link href="nights/2026-06-02/index.html"/>
<summary>2 files; 1 of 2 jobs failed.</summary>
</entry>
</feed>