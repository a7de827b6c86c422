<?xml version="1.0"?>
<!-- Publishes each night on Windows, as the user `nightwheel`, with the store's credentials in that user's .aws folder.
     Register it with: schtasks /Create /TN nightwheel /XML nightwheel-task.xml /RU nightwheel /RP * -->
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>Nightly builds</Description>
  </RegistrationInfo>
  <Triggers>
    <CalendarTrigger>
      <StartBoundary>2026-01-01T02:00:00Z</StartBoundary>
      <ScheduleByDay>
        <DaysInterval>1</DaysInterval>
      </ScheduleByDay>
    </CalendarTrigger>
  </Triggers>
  <Principals>
    <Principal id="Author">
      <UserId>nightwheel</UserId>
      <LogonType>Password</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
    <WakeToRun>true</WakeToRun>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <!-- The default, 7, gives the builds a low priority for CPU, memory and disk. -->
    <Priority>4</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>cmd.exe</Command>
      <Arguments>/D /C nightwheel.exe --config publish.toml publish &gt;&gt;nightwheel.log 2&gt;&amp;1</Arguments>
      <WorkingDirectory>C:\nightly</WorkingDirectory>
    </Exec>
  </Actions>
</Task>
